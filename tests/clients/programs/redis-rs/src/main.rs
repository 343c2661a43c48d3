use std::collections::HashMap;

use redis::{Client, Commands, RedisResult, Script};

fn main() -> RedisResult<()> {
    let port = std::env::args().nth(1).expect("a port");
    for protocol in [2, 3] {
        let client = Client::open(format!("redis://127.0.0.1:{port}/{protocol}?protocol=resp{protocol}"))?;
        let (mut connection, mut other) = (client.get_connection()?, client.get_connection()?);

        let (count,): (i64,) =
            redis::pipe().atomic().set("n", 1).ignore().incr("n", 1).query(&mut connection)?;
        assert_eq!(count, 2);
        let doubled: i64 =
            Script::new("return 2 * redis.call('GET', KEYS[1])").key("n").invoke(&mut connection)?;
        assert_eq!(doubled, 4);
        let () = connection.hset("user", "name", "ann")?;
        let user: HashMap<String, String> = connection.hgetall("user")?;
        assert_eq!(user["name"], "ann");

        let mut subscriber = other.as_pubsub();
        subscriber.subscribe("news")?;
        let () = connection.publish("news", "hello")?;
        assert_eq!(subscriber.get_message()?.get_payload::<String>()?, "hello");
    }
    println!("done");
    Ok(())
}

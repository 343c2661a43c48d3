use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use kermes::Store;

use crate::{wait_for_a_blocked_client, wait_until};

fn path_of(store: &Store) -> PathBuf {
    store.url().unwrap().strip_prefix("unix://").unwrap().into()
}

fn send(store: &Store, request: &str) -> impl Iterator<Item = String> + use<> {
    let mut socket = UnixStream::connect(path_of(store)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    BufReader::new(socket).lines().map(Result::unwrap)
}

#[test]
fn a_store_in_memory_has_a_private_socket_until_it_closes() {
    let store = Store::new();
    let (path, replies) = (path_of(&store), send(&store, "INCR n\r\nBLPOP jobs 0\r\nQUIT\r\n"));
    assert_eq!(path.parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    wait_for_a_blocked_client(&store);
    store.session().rpush("jobs", "job").unwrap();
    assert_eq!(replies.collect::<Vec<_>>(), [":1", "*2", "$4", "jobs", "$3", "job", "+OK"]);
    drop(store);
    assert!(!path.exists());
}

#[test]
fn a_long_directory_has_one_url_under_every_owner() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path().join("a long name? ".repeat(15));
    let (owner, attached) = (Store::open(&directory).unwrap(), Store::open(&directory).unwrap());
    let path = path_of(&owner);
    assert_eq!(path, path_of(&attached));
    assert_eq!(send(&attached, "INCR n\r\n").next().unwrap(), ":1");
    drop(owner);
    wait_until(|| attached.is_owner());
    assert_eq!(send(&attached, "INCR n\r\n").next().unwrap(), ":2");
    drop(attached);
    assert!(!path.parent().unwrap().is_symlink());
}

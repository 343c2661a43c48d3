//! Encodings that only old releases wrote, built here byte by byte. tests/persistence has real servers' files.

use super::packed::Listpack;
use super::*;
use crate::{Store, Value};

fn value(kind: u8, before: &[u8], packed: &[u8]) -> Vec<u8> {
    [&[kind], before, &[packed.len() as u8], packed].concat()
}

fn ziplist(elements: &[&[u8]]) -> Vec<u8> {
    let entries: Vec<_> = elements.iter().flat_map(|element| [&[0], *element].concat()).collect();
    [&[entries.len() as u8 + 11, 0, 0, 0, 0, 0, 0, 0, elements.len() as u8, 0], &entries[..], &[0xff]]
        .concat()
}

fn listpack(elements: &[&str]) -> Vec<u8> {
    let mut listpack = Listpack::default();
    listpack.restart();
    for element in elements {
        listpack.string(element.as_bytes());
    }
    listpack.finish().to_vec()
}

/// Encoded values, each with a command that makes the same under the key `expected`.
pub fn packed_values() -> Vec<(Vec<u8>, &'static str)> {
    let numbers = ziplist(&[b"\xf2", b"\xfe\x80", b"\xc0\x00\x80", b"\xf0\xff\xff\x7f", b"\x80\0\0\0\x01x"]);
    let pair = ziplist(&[b"\x01a", b"\x031.5"]);
    vec![
        (b"\x00\xc3\x05\x0a\x00a\xe0\x00\x00".to_vec(), "SET expected aaaaaaaaaa"),
        (b"\x03\x02\x01a\x031.5\x01b\xff".to_vec(), "ZADD expected 1.5 a -inf b"),
        (value(kind::HASH_ZIPMAP, b"", b"\x01\x01a\x02\x01bc?\xff"), "HSET expected a bc"),
        (value(kind::LIST_ZIPLIST, b"", &numbers), "RPUSH expected 1 -128 -32768 8388607 x"),
        (value(kind::SET_INTSET, b"", b"\x02\0\0\0\x02\0\0\0\xff\xff\x07\x00"), "SADD expected -1 7"),
        (value(kind::SORTED_SET_ZIPLIST, b"", &pair), "ZADD expected 1.5 a"),
        (value(kind::HASH_ZIPLIST, b"", &pair), "HSET expected a 1.5"),
        (value(kind::LIST_ZIPLISTS, b"\x01", &pair), "RPUSH expected a 1.5"),
        (value(kind::LIST_LISTPACKS, b"\x02\x01\x01p\x02", &listpack(&["-4096"])), "RPUSH expected p -4096"),
        (
            b"\x16\x01\x81\0\0\x03\xa3\x52\x94\x40\0\x01a\x01b".to_vec(),
            "HSETEX expected PXAT 4000000000000 FIELDS 1 a b",
        ),
        (
            value(kind::EARLY_HASH_DEADLINES_LISTPACK, b"", &listpack(&["a", "b", "4000000000000"])),
            "HSETEX expected PXAT 4000000000000 FIELDS 1 a b",
        ),
    ]
}

#[test]
fn old_encodings_restore_as_the_values_they_stand_for() {
    for (body, command) in packed_values() {
        let mut session = Store::new().session();
        session
            .call(&[&b"RESTORE"[..], b"restored", b"0", &payload::seal(|output| output.raw(&body))])
            .expect(command);
        session.call(&command.split(' ').collect::<Vec<_>>()).unwrap();
        assert_eq!(session.call(&["DUMP", "restored"]), session.call(&["DUMP", "expected"]), "{command}");
    }
}

fn import(file: &[u8]) -> std::result::Result<Store, StorageError> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("dump.rdb"), file).unwrap();
    Store::open(&directory)
}

#[test]
fn a_file_from_before_checksums_imports_with_its_deadlines_in_seconds() {
    let store =
        import(b"REDIS0002\xfe\x00\xfd\xff\xff\xff\x7f\x00\x01k\xc0\x07\xfd\x01\0\0\0\x00\x04gone\x01v\xff")
            .unwrap();
    assert_eq!(store.session().call(&["KEYS", "*"]).unwrap(), Value::from(["k"]));
    assert_eq!(store.session().call(&["EXPIRETIME", "k"]).unwrap(), i64::from(i32::MAX).into());
}

#[test]
fn what_cannot_be_held_stops_an_import_by_name() {
    let refusal = |file: &[u8]| import(file).err().unwrap().to_string();
    let module = refusal(b"REDIS0012\x07\x08document\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03");
    assert!(module.ends_with("key \"document\" holds the module type ReJSON-RL"), "{module}");
    assert!(refusal(b"REDIS0012\xfe\x10\x00\x03far\x01v").contains("key \"far\""));
    assert!(refusal(b"REDIS0015").contains("RDB version 15"));
}

#[test]
fn a_modules_state_outside_any_key_does_not_stop_an_import() {
    let store = import(b"REDIS0012\xf7\x01\x02\x02\x05\x01s\x00\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0").unwrap();
    assert_eq!(store.session().call(&["GET", "k"]).unwrap(), "v".into());
}

//! A forked child inherits a store's mappings and descriptors, and must leave its files alone.
#![allow(unsafe_code)]

use kermes::engine::Features;
use kermes::{Settings, Store, Value};

#[test]
fn a_forked_child_neither_writes_to_its_parents_directory_nor_frees_it() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory).unwrap();
    // This keeps the background thread from holding a shard's lock at the fork.
    store.engine().set_feature(Features::LOADING, true);
    let mut session = store.session();
    session.call(&["RPUSH", "writers", "parent"]).unwrap();

    // SAFETY: the child takes only locks that no other thread uses, and leaves without running destructors.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let written = session.call(&["RPUSH", "writers", "child"]);
            let refused = written.is_err_and(|error| error.code() == "MISCONF");
            libc::_exit(i32::from(!(refused && store.close().is_ok())));
        }
        let mut status = -1;
        libc::waitpid(child, &raw mut status, 0);
        status
    };
    assert_eq!(status, 0);

    store.engine().set_feature(Features::LOADING, false);
    assert!(Store::own(&directory, Settings::default()).is_err());
    session.call(&["RPUSH", "writers", "parent again"]).unwrap();
    store.close().unwrap();
    let writers = Store::open(&directory).unwrap().session().call(&["LRANGE", "writers", "0", "-1"]);
    assert_eq!(writers.unwrap(), Value::from(["parent", "parent again"]));
}

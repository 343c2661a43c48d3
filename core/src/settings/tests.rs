use super::{Class, ClientClass, EvictionPolicy, Id, Settings};

fn shown(settings: &Settings, name: &str) -> String {
    String::from_utf8(settings.get(name).unwrap()).unwrap()
}

#[test]
fn every_default_reads_back_as_itself() {
    let (defaults, settings) = (Settings::default(), Settings::default());
    for (name, value) in defaults.iter() {
        settings.set(name, &value).unwrap();
        let id = Id::find(name.as_bytes()).unwrap();
        assert_eq!((settings.text(id), settings.number(id)), (value, defaults.number(id)), "{name}");
    }
}

#[test]
fn old_names_units_and_letter_case_are_understood() {
    let settings = Settings::default();
    settings.set("HASH-max-ziplist-value", b"2KB").unwrap();
    assert_eq!(settings.hash_limits().value, 2048);
    assert_eq!(shown(&settings, "hash-max-listpack-value"), "2048");
}

#[test]
fn each_policy_has_its_name() {
    let settings = Settings::default();
    for &name in EvictionPolicy::NAMES {
        settings.set("maxmemory-policy", name.as_bytes()).unwrap();
        assert_eq!(settings.maxmemory_policy().name(), name);
    }
}

#[test]
fn a_change_is_all_or_nothing() {
    let settings = Settings::default();
    let error = settings.change(&[(b"timeout", b"5"), (b"maxmemory-samples", b"0")], true).unwrap_err();
    assert!(
        error.to_string().ends_with("'maxmemory-samples') - argument must be between 1 and 64 inclusive")
    );
    assert_eq!(shown(&settings, "timeout"), "0");
}

#[test]
fn clients_cannot_move_the_data_by_default() {
    let error = Settings::default().change(&[(b"dbfilename", b"other")], true).unwrap_err();
    assert!(error.to_string().ends_with("can't set protected config"));
}

#[test]
fn notification_classes_print_in_the_order_of_redis() {
    let settings = Settings::default();
    for (given, printed) in [("KEA", "AKE"), ("g$lshzxetdaKE", "AKE"), ("mnElK", "lnKEm")] {
        settings.set("notify-keyspace-events", given.as_bytes()).unwrap();
        assert_eq!(shown(&settings, "notify-keyspace-events"), printed);
        assert!(settings.notify_keyspace_events().contains(Class::LIST | Class::KEYSPACE));
    }
}

#[test]
fn an_output_limit_leaves_the_other_classes_alone() {
    let settings = Settings::default();
    settings.set("client-output-buffer-limit", b"normal 1mb 1kb 3").unwrap();
    assert_eq!(settings.output_limit(ClientClass::Normal).hard, 1 << 20);
    assert_eq!(settings.output_limit(ClientClass::Subscriber).hard, 32 << 20);
}

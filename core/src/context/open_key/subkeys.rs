//! Notifications that name the fields of a hash: the classes `S`, `T`, `I` and `V` of `notify-keyspace-events`.

use super::{OpenKey, Write};
use crate::client::Topic;
use crate::engine::Features;
use crate::settings::Class;
use crate::types::Hash;

impl Write<'_, '_, Hash> {
    /// [`Self::changed`], for a change to these fields.
    #[inline]
    pub fn changed_fields<'f>(&mut self, event: &str, fields: impl IntoIterator<Item = &'f [u8]>) {
        self.changed_silently();
        self.key.notify_fields(event, fields);
    }
}

/// Bytes after their length, so that they may hold the separators.
fn counted(bytes: &[u8]) -> Vec<u8> {
    [format!("{}:", bytes.len()).as_bytes(), bytes].concat()
}

impl OpenKey<'_, '_> {
    /// Sends a hash's notification, and those for its fields.
    #[inline]
    pub(super) fn notify_fields<'f>(&mut self, event: &str, fields: impl IntoIterator<Item = &'f [u8]>) {
        if self.changes.features.contains(Features::NOTIFY) {
            self.notify(Class::HASH, event);
            self.notify_subkeys(event.as_bytes(), &mut fields.into_iter());
        }
    }

    #[cold]
    fn notify_subkeys(&mut self, event: &[u8], fields: &mut dyn Iterator<Item = &[u8]>) {
        let classes = self.changes.engine.settings.notify_keyspace_events();
        let any =
            Class::SUBKEYSPACE | Class::SUBKEYEVENT | Class::SUBKEYSPACE_ITEM | Class::SUBKEYSPACE_EVENT;
        if !(classes.contains(Class::HASH) && classes.intersects(any)) {
            return;
        }
        let (key, database, fields) = (self.name(), self.place.database(), fields.collect::<Vec<_>>());
        let list = fields.iter().map(|field| counted(field)).collect::<Vec<_>>().join(&b',');
        let mut send = |wanted: Class, kind: &str, subject: &[&[u8]], message: &[&[u8]]| {
            if classes.contains(wanted) {
                let channel = [format!("__{kind}@{database}__:").into_bytes(), subject.concat()].concat();
                self.changes.publish_at_commit(Topic::Channel, channel, message.concat());
            }
        };
        send(Class::SUBKEYSPACE, "subkeyspace", &[key], &[event, b"|", &list]);
        send(Class::SUBKEYEVENT, "subkeyevent", &[event], &[&counted(key), b"|", &list]);
        // A line break in the key would make the channel's name ambiguous.
        for field in fields.iter().filter(|_| !key.contains(&b'\n')) {
            send(Class::SUBKEYSPACE_ITEM, "subkeyspaceitem", &[key, b"\n", field], &[event]);
        }
        send(Class::SUBKEYSPACE_EVENT, "subkeyspaceevent", &[event, b"|", key], &[&list]);
    }
}

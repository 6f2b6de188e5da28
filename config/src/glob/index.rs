//! Finds the few globs that may match a text among many, by their literal prefixes.

use std::{collections::BTreeMap, iter};

#[derive(Clone, Debug)]
pub(crate) struct Prefixes<T>(Box<[Entry<T>]>);

/// Entries are sorted by prefix.
#[derive(Clone, Debug)]
struct Entry<T> {
    prefix: Box<str>,
    /// The entry with the longest prefix that begins this one's.
    parent: Option<usize>,
    items: Box<[T]>,
}

impl<T> Prefixes<T> {
    /// The items whose prefix begins `text`.
    pub fn of<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a T> {
        // Whatever begins the text also begins the last prefix that does not sort after it.
        let last = self.0.partition_point(|entry| *entry.prefix <= *text).checked_sub(1);
        let entries = iter::successors(last, |index| self.0[*index].parent).map(|index| &self.0[index]);
        entries.skip_while(move |entry| !text.starts_with(&*entry.prefix)).flat_map(|entry| &entry.items)
    }
}

impl<'a, T> FromIterator<(&'a str, T)> for Prefixes<T> {
    fn from_iter<I: IntoIterator<Item = (&'a str, T)>>(items: I) -> Self {
        let mut sorted = BTreeMap::<_, Vec<_>>::new();
        items.into_iter().for_each(|(prefix, item)| sorted.entry(prefix).or_default().push(item));
        let mut entries = Vec::<Entry<T>>::with_capacity(sorted.len());
        for (prefix, items) in sorted {
            let parent = iter::successors(entries.len().checked_sub(1), |index| entries[*index].parent)
                .find(|index| prefix.starts_with(&*entries[*index].prefix));
            entries.push(Entry { prefix: prefix.into(), parent, items: items.into() });
        }
        Self(entries.into())
    }
}

//! JSON that has only one reading.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value, error::Category};

use super::Fault;
use crate::{Cause, text::folds_to};

const SEND_ONCE: &str = "no rule in policy.yaml can allow this; have the client send each key once, in its proper case";

/// Each member of a refused batch gets an error of its own.
const MAX_BATCH: usize = 1_000;

pub type Object = Map<String, Value>;

pub fn parse(text: &[u8]) -> Result<Value, Fault> {
    serde_json::from_slice(text).map(|Unique(value)| value).map_err(|error| match error.classify() {
        Category::Data => Fault::ambiguous("its JSON repeats a key, and servers differ on which one counts", SEND_ONCE),
        _ => Fault::malformed(format!("its JSON is invalid at line {}, column {}", error.line(), error.column())),
    })
}

/// The messages of a batch, or the only one.
pub fn members(body: &Value) -> Result<Vec<&Object>, Fault> {
    let items = body.as_array().map_or(std::slice::from_ref(body), Vec::as_slice);
    if items.len() > MAX_BATCH {
        let why = format!("its batch has over {MAX_BATCH} members");
        return Err(Fault { cause: Cause::BodyTooLarge, why, fix: "have the client send smaller batches".into() });
    }
    let objects = items.iter().map(Value::as_object).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
    objects.ok_or_else(|| Fault::malformed("its JSON is neither an object nor a batch of objects"))
}

/// Refuses further members, with which the body could be a request of some other API.
pub fn check_defined(object: &Object, is_defined: impl Fn(&str) -> bool) -> Result<(), Fault> {
    match object.keys().all(|key| is_defined(key)) {
        true => Ok(()),
        false => Err(Fault::malformed("its JSON has a top-level member that the protocol does not define")),
    }
}

/// A member that is not null, and that no reader who ignores case could find another of.
pub fn member<'a>(object: &'a Object, name: &str) -> Result<Option<&'a Value>, Fault> {
    if object.keys().any(|key| key != name && folds_to(key, name)) {
        return Err(Fault::ambiguous(format!("its JSON has `{name}` in another letter case"), SEND_ONCE));
    }
    Ok(object.get(name).filter(|value| !value.is_null()))
}

pub fn string<'a>(object: &'a Object, name: &str) -> Result<Option<&'a str>, Fault> {
    typed(object, name, "a string", Value::as_str)
}

pub fn object<'a>(object: &'a Object, name: &str) -> Result<Option<&'a Object>, Fault> {
    typed(object, name, "an object", Value::as_object)
}

fn typed<'a, T>(
    object: &'a Object,
    name: &str,
    kind: &str,
    cast: fn(&'a Value) -> Option<T>,
) -> Result<Option<T>, Fault> {
    let wrong = || Fault::malformed(format!("its `{name}` is not {kind}"));
    member(object, name)?.map(|value| cast(value).ok_or_else(wrong)).transpose()
}

/// A value in which no object repeats a key.
struct Unique(Value);

struct Visitor;

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor).map(Self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Unique(item)| item)).collect()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Object::new();
        while let Some((key, Unique(value))) = members.next_entry()? {
            if object.insert(key, value).is_some() {
                return Err(de::Error::custom("duplicate key"));
            }
        }
        Ok(object.into())
    }
}

//! From JSON to protobuf, written as it is read.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use prost::encoding::{WireType, encode_key, encode_varint};
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};

use super::schema::{Field, Kind, Message};
use super::{Fault, Signal};

/// Appends the export request in `json` to `out`, or nothing. In protobuf, requests that follow each other are one.
pub fn to_protobuf(signal: Signal, json: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    // Checking it all at once is quicker than string by string.
    let json = str::from_utf8(json).map_err(serde_json::Error::custom)?;
    let (start, mut reader) = (out.len(), serde_json::Deserializer::from_str(json));
    let read = reader.deserialize_map(Members(signal.request(), out)).and_then(|()| reader.end());
    Ok(read.inspect_err(|_| out.truncate(start))?)
}

struct Members<'a>(&'static Message, &'a mut Vec<u8>);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(field) = map.next_key_seed(self.0)? {
            match field {
                Some(field) => map.next_value_seed(Value { field, is_list: field.is_list, out: self.1 })?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &'static Message {
    type Value = Option<&'static Field>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl Visitor<'_> for &'static Message {
    type Value = Option<&'static Field>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a field's name")
    }

    #[inline]
    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().find(|field| field.name == name))
    }
}

/// A field's value, or one member of its list.
struct Value<'a> {
    field: &'static Field,
    is_list: bool,
    out: &'a mut Vec<u8>,
}

impl Value<'_> {
    /// The field, if it is not a list that is due.
    fn kind<E: Error>(&self, found: Unexpected) -> Result<Kind, E> {
        if self.is_list { Err(E::invalid_type(found, self)) } else { Ok(self.field.kind) }
    }

    fn misfit<E: Error>(&self, what: &str) -> E {
        E::invalid_value(Unexpected::Other(what), self)
    }

    #[inline]
    fn bytes(self, bytes: &[u8]) {
        encode_key(self.field.tag, WireType::LengthDelimited, self.out);
        encode_varint(bytes.len() as u64, self.out);
        self.out.extend_from_slice(bytes);
    }

    /// Lists of numbers are not packed, which every reader must accept.
    fn bits(self, bits: u64) {
        let wire_type = self.field.kind.wire_type();
        encode_key(self.field.tag, wire_type, self.out);
        match wire_type {
            WireType::Varint => encode_varint(bits, self.out),
            WireType::ThirtyTwoBit => self.out.extend_from_slice(&bits.to_le_bytes()[..4]),
            _ => self.out.extend_from_slice(&bits.to_le_bytes()),
        }
    }

    fn integer<E: Error>(self, number: i128) -> Result<(), E> {
        let bits = match self.kind(Unexpected::Other("number"))? {
            Kind::Enum => i32::try_from(number).ok().map(|number| number as u64),
            Kind::Uint32 | Kind::Fixed32 => u32::try_from(number).ok().map(u64::from),
            Kind::Sint32 => i32::try_from(number).ok().map(|number| ((number << 1) ^ (number >> 31)) as u32 as u64),
            Kind::Int64 | Kind::Sfixed64 => i64::try_from(number).ok().map(|number| number as u64),
            Kind::Uint64 | Kind::Fixed64 => u64::try_from(number).ok(),
            Kind::Double => Some((number as f64).to_bits()),
            _ => None,
        };
        bits.ok_or_else(|| self.misfit("number")).map(|bits| self.bits(bits))
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "what OTLP has in `{}`", self.field.name)
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        let Kind::Bool = self.kind(Unexpected::Bool(value))? else { return Err(self.misfit("boolean")) };
        self.bits(value.into());
        Ok(())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        match self.kind(Unexpected::Float(number))? {
            Kind::Double => self.bits(number.to_bits()),
            _ if number.fract() == 0.0 => self.integer(number as i128)?,
            _ => return Err(self.misfit("fraction")),
        }
        Ok(())
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let misfit = || self.misfit::<E>("string");
        match self.kind(Unexpected::Other("string"))? {
            Kind::Text | Kind::Name => self.bytes(text.as_bytes()),
            Kind::Id(_) if text.is_empty() => {}
            Kind::Id(length) => {
                let id = &mut [0; 16][..length];
                hex::decode_to_slice(text, id).map_err(|_| misfit())?;
                self.bytes(id);
            }
            Kind::Bytes => {
                let bytes = BASE64.decode(text.replace('-', "+").replace('_', "/")).map_err(|_| misfit())?;
                self.bytes(&bytes);
            }
            Kind::Double => text.parse().map_err(|_| misfit()).map(|number: f64| self.bits(number.to_bits()))?,
            _ => text.parse().map_err(|_| misfit()).and_then(|number| self.integer(number))?,
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        if !self.is_list {
            return Err(self.misfit("list"));
        }
        while members.next_element_seed(Value { field: self.field, is_list: false, out: self.out })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        let Kind::Of(message) = self.kind(Unexpected::Map)? else { return Err(self.misfit("object")) };
        encode_key(self.field.tag, WireType::LengthDelimited, self.out);
        // Most messages need one byte for their length. A longer one is moved once it is known.
        self.out.push(0);
        let start = self.out.len();
        Members(message, self.out).visit_map(map)?;
        match self.out.len() - start {
            length @ ..0x80 => self.out[start - 1] = length as u8,
            length => {
                let mut prefix = [0; 10];
                encode_varint(length as u64, &mut &mut prefix[..]);
                self.out.splice(start - 1..start, prefix.into_iter().take(prost::length_delimiter_len(length)));
            }
        }
        Ok(())
    }
}

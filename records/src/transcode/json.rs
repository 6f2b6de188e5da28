//! From the workload's protobuf to JSON, in which no name is one of the box's.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::Fault;
use super::schema::{Field, Kind, Message};
use crate::attribute;

/// Messages within messages. A reader of the JSON follows twice as many levels.
const MAX_DEPTH: usize = 60;
/// Goes before a name that is the box's.
pub const PREFIX: &str = "agent.";

/// Whether `name` is the box's, or becomes so in a store that folds case and punctuation.
pub fn is_reserved(name: &[u8]) -> bool {
    let fold = |byte: &u8| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'_' };
    let is = |name: &[u8], own: &str| name.iter().map(fold).eq(own.as_bytes().iter().map(fold));
    name.get(..9).is_some_and(|start| is(start, "agent_box"))
        || [attribute::ID, attribute::CONTAINER, attribute::IMAGE]
            .iter()
            .chain(&attribute::POD)
            .any(|own| is(name, own))
}

/// Calls `visit` with each value that `message` has for `field`, less its key and length.
pub fn each<'a>(
    mut message: &'a [u8],
    field: &Field,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let own = field.kind.wire_type();
    while !message.is_empty() {
        let (tag, wire_type) = decode_key(&mut message)?;
        let mut value = take(&mut message, tag, wire_type)?;
        if tag != field.tag {
            continue;
        } else if wire_type == own {
            visit(value)?;
        } else if field.is_list && wire_type == WireType::LengthDelimited {
            while !value.is_empty() {
                visit(take(&mut value, tag, own)?)?;
            }
        } else {
            return Err(Fault::Protobuf(format!("`{}` has the wrong type", field.name)));
        }
    }
    Ok(())
}

/// Of several values for a field that is no list, the last counts.
pub fn last<'a>(message: &'a [u8], field: &Field) -> Result<Option<&'a [u8]>, Fault> {
    let mut last = None;
    each(message, field, |value| {
        last = Some(value);
        Ok(())
    })?;
    Ok(last)
}

fn take<'a>(rest: &mut &'a [u8], tag: u32, wire_type: WireType) -> Result<&'a [u8], Fault> {
    let all = *rest;
    skip_field(wire_type, tag, rest, DecodeContext::default())?;
    let mut value = &all[..all.len() - rest.len()];
    if wire_type == WireType::LengthDelimited {
        decode_varint(&mut value)?;
    }
    Ok(value)
}

/// Writes `"name":value,` if `message` has the field.
pub fn member(out: &mut Vec<u8>, message: &[u8], field: &Field, depth: usize) -> Result<(), Fault> {
    let start = out.len();
    out.extend([b"\"", field.name.as_bytes(), b"\":"].into_iter().flatten());
    let named = out.len();
    if field.is_list {
        each(message, field, |member| {
            out.push(if out.len() == named { b'[' } else { b',' });
            value(out, member, field, depth)
        })?;
        out.extend((out.len() > named).then_some(b']'));
    } else if let Some(last) = last(message, field)? {
        value(out, last, field, depth)?;
    }
    match out.len() == named {
        true => out.truncate(start),
        false => out.push(b','),
    }
    Ok(())
}

pub fn object(out: &mut Vec<u8>, bytes: &[u8], message: &Message, depth: usize) -> Result<(), Fault> {
    if depth > MAX_DEPTH {
        return Err(Fault::Protobuf(format!("it is nested more than {MAX_DEPTH} deep")));
    }
    out.push(b'{');
    message.0.iter().try_for_each(|field| member(out, bytes, field, depth + 1))?;
    out.pop_if(|last| *last == b',');
    out.push(b'}');
    Ok(())
}

pub fn value(out: &mut Vec<u8>, mut bytes: &[u8], field: &Field, depth: usize) -> Result<(), Fault> {
    let bits = match field.kind.wire_type() {
        WireType::LengthDelimited => 0,
        WireType::Varint => decode_varint(&mut bytes)?,
        _ => bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)),
    };
    let text = || String::from_utf8_lossy(bytes);
    let written = match field.kind {
        Kind::Of(message) => return object(out, bytes, message, depth),
        Kind::Name if is_reserved(bytes) => return Ok(serde_json::to_writer(out, &[PREFIX, &text()].concat())?),
        Kind::Text | Kind::Name => return Ok(serde_json::to_writer(out, &text())?),
        Kind::Id(length) if [0, length].contains(&bytes.len()) => write!(out, "\"{}\"", hex::encode(bytes)),
        Kind::Id(length) => return Err(Fault::Protobuf(format!("`{}` is not {length} bytes long", field.name))),
        Kind::Bytes => write!(out, "\"{}\"", BASE64.encode(bytes)),
        Kind::Bool => write!(out, "{}", bits != 0),
        Kind::Enum => write!(out, "{}", bits as i32),
        Kind::Uint32 | Kind::Fixed32 => write!(out, "{}", bits as u32),
        Kind::Sint32 => write!(out, "{}", (bits as u32 >> 1) as i32 ^ -(bits as i32 & 1)),
        Kind::Int64 | Kind::Sfixed64 => write!(out, "\"{}\"", bits as i64),
        Kind::Uint64 | Kind::Fixed64 => write!(out, "\"{bits}\""),
        Kind::Double => match f64::from_bits(bits) {
            f64::INFINITY => write!(out, "\"Infinity\""),
            f64::NEG_INFINITY => write!(out, "\"-Infinity\""),
            number if number.is_nan() => write!(out, "\"NaN\""),
            number => write!(out, "{number:?}"),
        },
    };
    written.expect("memory can be written");
    Ok(())
}

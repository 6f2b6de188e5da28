//! The runtime options of containerd's configuration, or of its client.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use config::BoxName;
use containerd_shim::api;
use containerd_shim::protos::protobuf::well_known_types::any::Any;
use containerd_shim::protos::protobuf::{Message, UnknownValueRef};
use serde::Deserialize;

/// The fields of `runtimeoptions.v1.Options`, which containerd-shim does not have.
const CONFIG_PATH: u32 = 2;
const CONFIG_BODY: u32 = 3;

/// An unknown key is refused: a mistyped `Box` would leave the choice to the annotation.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
pub struct Options {
    #[serde(rename = "Box", deserialize_with = "box_name")]
    pub box_name: Option<BoxName>,
    pub systemd_cgroup: bool,
    pub no_pivot_root: bool,
    pub shim_cgroup: String,
}

fn box_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<BoxName>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(serde::de::Error::custom)
}

impl Options {
    pub fn new(given: &Any, bundle: &Path) -> Result<Self> {
        let mut options = Self::decode(given)?;
        options.systemd_cgroup |= has_systemd_path(bundle);
        Ok(options)
    }

    fn decode(given: &Any) -> Result<Self> {
        if given.value.is_empty() {
            return Ok(Self::default());
        }
        if given.type_url.ends_with("containerd.runc.v1.Options") {
            let api::Options { systemd_cgroup, no_pivot_root, shim_cgroup, .. } =
                Message::parse_from_bytes(&given.value)?;
            return Ok(Self { box_name: None, systemd_cgroup, no_pivot_root, shim_cgroup });
        }
        if !given.type_url.ends_with("runtimeoptions.v1.Options") {
            bail!("runtime options of the type {} are for another runtime", given.type_url);
        }
        let message = api::Empty::parse_from_bytes(&given.value)?;
        let field = |number| match message.unknown_fields().get(number) {
            Some(UnknownValueRef::LengthDelimited(bytes)) => bytes,
            _ => &[],
        };
        let parse = |bytes| -> Result<Self> {
            toml::from_str(&config::decode(bytes)?).map_err(|error| anyhow::anyhow!("{}", error.message()))
        };
        match str::from_utf8(field(CONFIG_PATH))? {
            "" => parse(field(CONFIG_BODY).into()).context("cannot use the runtime options"),
            path => fs::read(path)
                .map_err(Into::into)
                .and_then(parse)
                .with_context(|| format!("cannot use the runtime options in {path}")),
        }
    }
}

/// Docker tells only runc's shim that it uses systemd, but the form `slice:prefix:name` shows it.
fn has_systemd_path(bundle: &Path) -> bool {
    #[derive(Deserialize)]
    struct Spec {
        linux: Linux,
    }
    #[derive(Deserialize)]
    struct Linux {
        #[serde(rename = "cgroupsPath")]
        path: String,
    }
    let spec = crate::state::read::<Spec>(&bundle.join("config.json"));
    spec.is_ok_and(|Spec { linux }| !linux.path.contains('/') && linux.path.split(':').count() == 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(type_url: &str, value: Vec<u8>, cgroup: &str) -> Result<Options> {
        let bundle = tempfile::tempdir()?;
        fs::write(bundle.path().join("config.json"), format!(r#"{{"linux": {{"cgroupsPath": "{cgroup}"}}}}"#))?;
        Options::new(&Any { type_url: type_url.into(), value, ..Default::default() }, bundle.path())
    }

    fn body(toml: &str) -> Result<Options> {
        let mut message = api::Empty::new();
        message.mut_unknown_fields().add_length_delimited(CONFIG_BODY, toml.into());
        options("runtimeoptions.v1.Options", message.write_to_bytes()?, "/plain")
    }

    #[test]
    fn systemd_is_chosen_by_either_kind_of_option_or_by_the_paths_form() {
        let runc = api::Options { systemd_cgroup: true, ..Default::default() }.write_to_bytes().unwrap();
        assert!(options("containerd.runc.v1.Options", runc, "").unwrap().systemd_cgroup);
        assert!(body("SystemdCgroup = true").unwrap().systemd_cgroup);
        assert!(options("", vec![], "system.slice:docker:abc").unwrap().systemd_cgroup);
        assert!(!options("", vec![], "/docker/a:b:c").unwrap().systemd_cgroup);
    }

    #[test]
    fn containerds_own_table_chooses_a_box() {
        assert_eq!(body("Box = 'coder'").unwrap().box_name.unwrap().to_string(), "coder");
        assert!(format!("{:#}", body("box = 'coder'").unwrap_err()).contains("unknown field `box`"));
    }
}

//! Which box a container runs in. Only the operator chooses, never the image.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use config::BoxName;
use keeper::{Definition, Paths};
use oci_spec::runtime::Spec;

/// Must never contain `nerdctl/`: nerdctl turns an image's labels with that in their name into annotations.
pub const BOX_ANNOTATION: &str = "io.agent-box.box";

/// Podman's bundle folder has this name. Its own annotation would not do, since an image can set that too.
pub fn is_podmans(bundle: &Path) -> bool {
    bundle.file_name().is_some_and(|folder| folder == "userdata")
}

pub fn choose_box(argument: Option<&BoxName>, spec: &Spec, bundle: &Path, paths: &Paths) -> Result<BoxName> {
    let is_podman = is_podmans(bundle);
    // Podman forgets a runtime's flags by the next `start`, but keeps the bundle until `rm`.
    let remembered = bundle.join("agent-box-name");
    if let Some(name) = argument {
        if is_podman {
            fs::write(&remembered, name.as_str()).with_context(|| format!("cannot write {}", remembered.display()))?;
        }
        return Ok(name.clone());
    }
    if is_podman && remembered.try_exists()? {
        let read = || anyhow::Ok(fs::read_to_string(&remembered)?.parse()?);
        return read().with_context(|| format!("cannot read the container's box from {}", remembered.display()));
    }
    let Some(name) = spec.annotations().as_ref().and_then(|annotations| annotations.get(BOX_ANNOTATION)) else {
        return Ok(Definition::DEFAULT.parse()?);
    };
    ensure!(
        !is_podman || paths.podman_marker().exists(),
        "Podman before 4.6 lets an image set the annotation {BOX_ANNOTATION}, so it does not count here: choose the box \
         with `podman --runtime-flag box=NAME`, or on a newer Podman run `agent-box install` once"
    );
    name.parse().with_context(|| format!("the annotation {BOX_ANNOTATION} is not a box's name"))
}

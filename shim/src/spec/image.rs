//! Finds the name of a container's image, for its records. The OCI spec has no place for it.

use std::fs;
use std::path::Path;

use oci_spec::runtime::Spec;
use serde::Deserialize;
use zeroize::Zeroizing;

use super::host_source;

/// Under which Kubernetes' runtimes name it.
const ANNOTATIONS: [&str; 2] = ["io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"];

/// An engine's own files come first, since Podman lets an image carry annotations.
pub fn image_name(spec: &Spec, bundle: &Path, id: &str) -> Option<String> {
    let annotated = || ANNOTATIONS.iter().find_map(|key| spec.annotations().as_ref()?.get(*key)).cloned();
    of_podman(bundle, id).or_else(|| of_docker(spec, id)).or_else(annotated)
}

/// Docker mounts `/etc/hostname` and others from the folder in which it keeps the container's settings.
fn of_docker(spec: &Spec, id: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Container {
        config: Config,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Config {
        image: String,
    }
    let mut folders = spec.mounts().iter().flatten().filter_map(|mount| host_source(mount)?.parent());
    let folder = folders.find(|folder| folder.ends_with(Path::new("containers").join(id)))?;
    // It holds the container's variables too.
    let settings = Zeroizing::new(fs::read(folder.join("config.v2.json")).ok()?);
    serde_json::from_slice(&settings).ok().map(|container: Container| container.config.image)
}

/// Podman's bundle is `ID/userdata`, beside its storage's lists of containers.
fn of_podman(bundle: &Path, id: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Container {
        id: String,
        #[serde(default)]
        metadata: String,
    }
    let store = bundle.ancestors().nth(2).filter(|_| bundle.ends_with(Path::new(id).join("userdata")))?;
    let listed = ["volatile-containers.json", "containers.json"].into_iter().find_map(|list| {
        let all: Vec<Container> = serde_json::from_slice(&fs::read(store.join(list)).ok()?).ok()?;
        all.into_iter().find(|container| container.id == id)
    })?;
    let metadata: serde_json::Value = serde_json::from_str(&listed.metadata).ok()?;
    metadata["image-name"].as_str().filter(|name| !name.is_empty()).map(Into::into)
}

//! Keeps the JSON Schemas in `schemas/` in step with the loaders.
//!
//! A new key goes in its schema and in `fixtures/every-key.*`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use agent_box_config::{BoxConfig, Policy, presets};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Yaml,
    Toml,
}

struct Schema {
    format: Format,
    source: Value,
    compiled: (boon::Schemas, boon::SchemaIndex),
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

impl Schema {
    fn both() -> [Self; 2] {
        [(Format::Yaml, "policy"), (Format::Toml, "box")].map(|(format, name)| {
            let source: Value = serde_json::from_str(&read(format!("schemas/{name}.schema.json"))).unwrap();
            let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
            compiler.add_resource("urn:schema", source.clone()).unwrap();
            let index = compiler.compile("urn:schema", &mut schemas).unwrap();
            Self { format, source, compiled: (schemas, index) }
        })
    }

    fn extension(&self) -> &'static str {
        if self.format == Format::Yaml { "yaml" } else { "toml" }
    }

    fn document(&self, text: &str) -> Value {
        match self.format {
            Format::Yaml => serde_saphyr::from_str(text).expect(text),
            Format::Toml => toml::from_str(text).expect(text),
        }
    }

    fn every_key(&self) -> Value {
        self.document(&read(format!("config/tests/fixtures/every-key.{}", self.extension())))
    }

    fn validate(&self, document: &Value) -> Result<(), String> {
        self.compiled.0.validate(document, self.compiled.1).map_err(|error| format!("{error:#}"))
    }

    fn load(&self, document: &Value) -> Result<(), String> {
        let loaded = match self.format {
            Format::Yaml => Policy::parse(&document.to_string()).map(drop),
            Format::Toml => BoxConfig::parse(&toml::to_string(document).map_err(|error| error.to_string())?).map(drop),
        };
        loaded.map_err(|error| error.message)
    }

    #[track_caller]
    fn assert_valid(&self, text: &str) {
        assert_eq!(self.validate(&self.document(text)), Ok(()), "{text}");
    }
}

/// Every value in a document, with its JSON pointer.
fn nodes(value: &Value) -> Vec<(String, &Value)> {
    let children: Vec<_> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.replace('/', "~1"), child)).collect(),
        Value::Array(list) => list.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| {
        nodes(child).into_iter().map(move |(pointer, node)| (format!("/{step}{pointer}"), node))
    });
    [(String::new(), value)].into_iter().chain(below).collect()
}

fn with(document: &Value, pointer: &str, edit: impl FnOnce(&mut Value)) -> Value {
    let mut edited = document.clone();
    edit(edited.pointer_mut(pointer).unwrap());
    edited
}

/// The words in backticks after `lead`, where a loader's message lists what it would take.
fn choices<'a>(message: &'a str, lead: &str) -> Vec<&'a str> {
    message.split_once(lead).map(|(_, list)| list.split('`').skip(1).step_by(2).collect()).unwrap_or_default()
}

#[test]
fn presets_and_sample_files_validate() {
    let schemas = Schema::both();
    for preset in presets::all() {
        let site = preset.url.as_ref().map_or("", |_| "=https://site.example.com/base");
        let files = presets::render(&presets::choose(&[format!("{}{site}", preset.name)]).unwrap()).unwrap();
        schemas[0].assert_valid(&files.policy);
        schemas[1].assert_valid(&files.config);
    }
    for (schema, name) in schemas.iter().zip(["policy.yaml", "box.toml"]) {
        let examples = fs::read_dir(repository().join("examples")).unwrap().map(|folder| folder.unwrap().path());
        let present = examples.map(|folder| folder.join(name)).filter(|file| file.exists());
        for file in present.chain(["config/tests/fixtures", "tests/vm"].map(|folder| Path::new(folder).join(name))) {
            schema.assert_valid(&read(file));
        }
    }
}

/// Fragments of a policy, and other tools' files, are not samples of either file.
#[test]
fn the_manuals_samples_validate() {
    let pages: Vec<_> = fs::read_dir(repository().join("docs")).unwrap().map(|page| page.unwrap().path()).collect();
    let manual: String = pages.iter().filter(|page| page.extension().is_some_and(|e| e == "md")).map(read).collect();
    for schema in Schema::both() {
        let fence = format!("```{}\n", schema.extension());
        let blocks = manual.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap());
        let tables = schema.source["properties"].as_object().unwrap();
        let is_sample = |block: &&str| match schema.format {
            Format::Yaml => block.lines().any(|line| line == "version: 1"),
            Format::Toml => tables.keys().any(|table| block.contains(&format!("[{table}"))),
        };
        assert!(blocks.filter(is_sample).inspect(|block| schema.assert_valid(block)).count() > 0);
    }
}

#[test]
fn a_schema_has_the_loaders_keys_and_words_and_no_others() {
    for schema in Schema::both() {
        let sample = schema.every_key();
        assert_eq!((schema.load(&sample), schema.validate(&sample)), (Ok(()), Ok(())));
        let mut known = BTreeSet::new();
        for (pointer, node) in nodes(&sample) {
            if node.is_object() {
                let refusal = schema.load(&with(&sample, &pointer, |node| node["bogus"] = json!([[]]))).unwrap_err();
                let keys = choices(&refusal, "`bogus`").into_iter().filter(|_| refusal.starts_with("unknown"));
                known.insert(keys.map(String::from).collect::<BTreeSet<_>>());
            } else if let Err(refusal) = schema.load(&with(&sample, &pointer, |node| *node = json!("bogus"))) {
                let words = choices(&refusal, "use one of");
                // Another word may need other keys beside it, so only a fault at the word itself counts.
                let accepts = |word: &str| {
                    let verdict = schema.validate(&with(&sample, &pointer, |node| *node = json!(word)));
                    !verdict.is_err_and(|why| why.contains(&format!("at '{pointer}'")))
                };
                assert!(
                    words.iter().all(|word| accepts(word) && accepts(&word.to_uppercase())),
                    "{pointer}: {words:?}"
                );
                assert!(words.is_empty() || !accepts("bogus"), "{pointer}");
            }
        }
        known.remove(&BTreeSet::new());
        let objects = nodes(&schema.source).into_iter().filter(|(_, node)| node["additionalProperties"] == false);
        let listed = objects.map(|(_, node)| node["properties"].as_object().unwrap().keys().cloned().collect());
        assert_eq!(known, listed.collect());

        let used: BTreeSet<_> =
            nodes(&sample).iter().filter_map(|(_, node)| node.as_object()).flat_map(|map| map.keys()).collect();
        assert_eq!(known.iter().flatten().find(|key| !used.contains(key)), None, "add it to the sample");
    }
}

/// A schema never refuses what loads. It refuses a wrong kind of value, an unknown key and a missing one.
#[test]
fn a_schema_and_its_loader_agree_on_every_change_of_shape() {
    let kind = |value: &Value| (value.is_object(), value.is_array(), value.is_null());
    let mut disagreements = Vec::new();
    for schema in Schema::both() {
        let sample = schema.every_key();
        for (pointer, node) in nodes(&sample) {
            let mut compare = |new: Value, is_shape: &dyn Fn(&str) -> bool| {
                let document = with(&sample, &pointer, |node| *node = new.clone());
                match (schema.load(&document), schema.validate(&document)) {
                    (Ok(()), Err(_)) => disagreements.push(format!("{pointer} = {new}: loads, but is not valid")),
                    (Err(why), Ok(())) if is_shape(&why) => disagreements.push(format!("{pointer} = {new}: {why}")),
                    _ => {}
                }
            };
            // Null is often an absent key, whose absence another key may not bear.
            for new in [json!(true), json!(1), json!("x"), json!([]), json!(["x"]), json!({})] {
                // serde also reads a TOML table from the array of its values, which is no form to offer.
                if schema.format == Format::Toml && node.is_object() && new == json!([]) {
                    continue;
                }
                let differs = kind(&new) != kind(node);
                compare(new, &|why| differs || why.starts_with("invalid type"));
            }
            if schema.format == Format::Yaml {
                compare(Value::Null, &|why| why.contains("is missing") || why.contains("must be"));
                if node.is_number() || node.is_boolean() {
                    compare(node.to_string().into(), &|_| true);
                }
            }
            let Some(map) = node.as_object() else { continue };
            compare(with(node, "", |node| node["bogus"] = json!("x")), &|why| why.starts_with("unknown"));
            for key in map.keys() {
                let without = with(node, "", |node| drop(node.as_object_mut().unwrap().remove(key)));
                compare(without, &|why| why.contains("missing") || why.contains("has no"));
            }
        }
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

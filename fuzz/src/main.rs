//! libFuzzer over the property that `PROPERTY` names. `fuzz/run.sh` builds and runs it.
#![no_main]

use std::sync::OnceLock;
use std::{env, fs, process};

static CHECK: OnceLock<fn(&[u8])> = OnceLock::new();

/// With `SEEDS`, fills a folder there for each property, and exits.
fn choose() -> fn(&[u8]) {
    if let Ok(seeds) = env::var("SEEDS") {
        for property in fuzz::ALL {
            let folder = format!("{seeds}/{}", property.name);
            fs::create_dir_all(&folder).unwrap();
            property.seeds.iter().enumerate().for_each(|(n, seed)| fs::write(format!("{folder}/{n}"), seed).unwrap());
        }
        process::exit(0);
    }
    fuzz::named(&env::var("PROPERTY").expect("PROPERTY is set")).check
}

libfuzzer_sys::fuzz_target!(init: { CHECK.get_or_init(choose); }, |input: &[u8]| CHECK.get_or_init(choose)(input));

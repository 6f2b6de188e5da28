//! What injection and scrubbing cost: a box with a credential, beside one whose workload holds the key itself.

use std::fs;

use anyhow::{Context, Result};
use lab::TestBox;
use lab::mock::API_KEY;

use crate::nginx::{LARGE, ORIGIN, SMALL};
use crate::proxy::{Client, for_load, load_box};
use crate::{Args, table};

pub fn report(args: &Args) -> Result<()> {
    let client = Client::load(&load_box)?;
    table::header(&["no credential".into(), "credential".into()]);
    for (label, bytes, connections, figure) in [
        ("requests/s, 32 kept connections", SMALL, 32, "per_second"),
        ("download MB/s", LARGE, 1, "megabytes_per_second"),
    ] {
        let flags = format!("--bytes={bytes} --connections={connections} --seconds={}", args.seconds);
        let samples = table::alternate(&[false, true], args.rounds, |has_credential| {
            let (mut test_box, mut engine_flags) = (load_box(), Vec::new());
            if !has_credential {
                test_box = for_load(TestBox::new(&fs::read_to_string(test_box.dir().join("policy.yaml"))?));
                engine_flags.push(format!("--env=API_KEY={API_KEY}"));
            }
            let figures = client.run((&test_box).into(), &engine_flags, ORIGIN, &flags)?;
            fs::remove_dir_all(format!("/var/lib/agent-box/boxes/{}", test_box.name()))?;
            figures[figure].as_f64().context("a figure is missing")
        })?;
        table::row(label, 0, samples);
    }
    Ok(())
}

//! The pages that name a test for each claim name only tests that exist.

use std::fs;
use std::path::Path;

#[test]
fn every_test_that_the_threat_model_and_the_limits_name_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    for page in ["docs/threats.md", "docs/limits.md"] {
        let text = fs::read_to_string(root.join(page)).unwrap();
        // A test is a link to its file, with its name as the text.
        let links = text.split("[`").skip(1).filter_map(|rest| rest.split_once(')')?.0.split_once("`](../"));
        let tests = Vec::from_iter(links.filter(|(_, file)| file.ends_with(".rs")));
        assert!(tests.len() > 10, "{page}");
        for (name, file) in tests {
            let source = fs::read_to_string(root.join(file)).unwrap_or_default();
            let before = source.split_once(&format!("fn {name}()")).map(|(before, _)| before);
            let attributes = before.and_then(|before| before.rsplit("\n\n").next());
            assert!(attributes.is_some_and(|it| it.contains("test]")), "{page} names {name}, which {file} lacks");
        }
    }
}

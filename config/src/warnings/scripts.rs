//! Binaries that name a script. The kernel runs its interpreter, so that is the program which connects.

use super::{Step, Warn};
use crate::{
    policy::{binary::Binary, network::Rule},
    text::clip,
};

struct Interpreter {
    /// Its file's names, without a version.
    names: &'static [&'static str],
    /// A binary that matches it wherever it is installed.
    glob: &'static str,
    scripts: &'static [&'static str],
    extensions: &'static [&'static str],
}

const INTERPRETERS: [Interpreter; 3] = [
    Interpreter {
        names: &["node", "nodejs"],
        glob: "/**/node",
        scripts: &["npm", "npx", "corepack"],
        extensions: &["js", "cjs", "mjs"],
    },
    Interpreter { names: &["python"], glob: "/**/python3*", scripts: &["pip", "pipx", "twine"], extensions: &["py"] },
    Interpreter { names: &["ruby"], glob: "/**/ruby*", scripts: &["gem", "bundle", "bundler"], extensions: &["rb"] },
];

/// Where packages put these scripts. Elsewhere, a version manager may give a native program the same name.
const FOLDERS: [&str; 3] = ["/bin", "/usr/bin", "/usr/local/bin"];

impl Interpreter {
    fn of(script: &str) -> Option<&'static Self> {
        let (folder, file) = script.rsplit_once('/')?;
        let is_usual = FOLDERS.contains(&folder) || folder.ends_with("venv/bin");
        INTERPRETERS.iter().find(|interpreter| {
            (is_usual && interpreter.scripts.contains(&unversioned(file)))
                || file.rsplit_once('.').is_some_and(|(_, extension)| interpreter.extensions.contains(&extension))
        })
    }

    fn is_at(&self, path: &str) -> bool {
        path.rsplit('/').next().is_some_and(|file| self.names.contains(&unversioned(file.trim_end_matches('*'))))
    }

    fn explain(&self, script: &str) -> String {
        format!("{} is a script, and a script's program is its interpreter, {}", clip(script), self.names[0])
    }
}

fn unversioned(file: &str) -> &str {
    file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

/// Beside a binary that may be its interpreter, a script's path is harmless.
pub(super) fn check(rule: &Rule, warn: &mut impl Warn) {
    for (index, Binary { pattern, .. }) in rule.binaries.iter().enumerate() {
        let Some(interpreter) = Interpreter::of(pattern) else { continue };
        if !rule.binaries.iter().any(|other| {
            interpreter.is_at(&other.pattern) || other.pattern.ends_with("/*") || other.pattern.ends_with("**")
        }) {
            let fix = format!("name that, as in \"{}\", which allows any script that it runs", interpreter.glob);
            warn(&[Step::Key("binaries"), Step::Index(index)], format!("{}; {fix}", interpreter.explain(pattern)));
        }
    }
}

/// What to add to a denial, if one of `binaries` is a script that one of `programs` may be running.
pub fn script_run_by<'a>(mut binaries: impl Iterator<Item = &'a Binary>, programs: &[String]) -> Option<String> {
    binaries.find_map(|Binary { pattern, .. }| {
        let interpreter = Interpreter::of(pattern).filter(|it| programs.iter().any(|program| it.is_at(program)))?;
        Some(format!("; {}", interpreter.explain(pattern)))
    })
}

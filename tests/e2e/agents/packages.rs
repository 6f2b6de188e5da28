//! Package managers under their presets, and the registries that `init` learns from them.

use std::fs;
use std::path::Path;

use lab::{Engine, Output, Run, TestBox};

use super::world::{TOOLS, World, denials};

#[test]
fn npm_installs_a_scoped_package_whose_encoded_slash_arrives_unchanged() {
    let world = World::new();
    let test_box = world.init(&["npm=https://mirror.example.test/npm/"]);
    let script = r#"npm install @acme/greet >&2; npm audit >&2; node -p 'require("@acme/greet")'"#;
    assert_eq!(world.sh(Engine::Docker, &test_box, script).ok(), "hello");
    assert!(world.requests().contains("200 GET mirror.example.test/npm/@acme%2fgreet\n"));
    assert!(world.requests().contains("200 POST mirror.example.test/npm/-/npm/v1/security/"));
    assert_eq!(denials(test_box.name()), "");

    let publish = "npm publish --//mirror.example.test/npm/:_authToken=x --force ./node_modules/@acme/greet";
    world.sh(Engine::Docker, &test_box, publish).fails_with("403");
    assert!(!world.requests().contains("PUT"));
}

#[test]
fn pip_installs_a_wheel_that_the_index_keeps_on_another_host() {
    let world = World::new();
    let test_box = world.init(&["pypi=https://mirror.example.test/simple", "pypi=https://files.example.test"]);
    let script = "python3 -m pip install --target . greet >&2; python3 -c 'import greet; print(greet.TEXT)'";
    assert_eq!(world.sh(Engine::Podman, &test_box, script).ok(), "hello");
    assert_eq!(denials(test_box.name()), "");
}

#[test]
fn cargo_fetches_a_crate_from_the_mirror_and_its_download_host() {
    let world = World::new();
    let publish = r#"mkdir -p greet-1.0.0/src static/index/gr/ee static/greet/1.0.0; touch greet-1.0.0/src/lib.rs
        echo 'package = { name = "greet", version = "1.0.0" }' > greet-1.0.0/Cargo.toml
        tar -czf static/greet/1.0.0/download greet-1.0.0; cd static
        echo '{"dl": "https://files.example.test"}' > index/config.json
        sum=$(sha256sum greet/1.0.0/download | cut -c-64)
        echo '{"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$sum'"}' > index/gr/ee/greet"#;
    world.outside(publish).ok();
    let test_box = world.init(&["cargo=https://mirror.example.test/index", "cargo=https://files.example.test"]);
    // The toolchain that built this test.
    let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
    let mount = format!("--volume={}:/rust:ro", toolchain.display());
    let script = r#"PATH=/rust/bin:$PATH; cargo init -q --name app; echo 'greet = "1"' >> Cargo.toml
        cargo fetch; ls ~/.cargo/registry/cache/*"#;
    assert_eq!(world.command(Engine::Docker28, &test_box, &[&mount], script).run().ok(), "greet-1.0.0.crate");
}

#[test]
fn apt_installs_a_package() {
    let world = World::new();
    let publish = r#"mkdir -p deb/DEBIAN deb/usr/share static/debian; echo hello > deb/usr/share/greet
        printf 'Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n' > deb/DEBIAN/control
        dpkg-deb -b deb static/debian/greet.deb; cd static/debian; cp ../../deb/DEBIAN/control Packages
        printf 'Filename: greet.deb\nSize: %s\nSHA256: %.64s\n' $(stat -c %s *.deb) "$(sha256sum *.deb)" >> Packages"#;
    world.outside(publish).ok();
    let test_box = world.init(&["apt=https://mirror.example.test/debian"]);
    let script = "echo 'deb [trusted=yes] https://mirror.example.test/debian ./' > /etc/apt/sources.list
        apt-get update >&2; apt-get install -y greet >&2; cat /usr/share/greet";
    assert_eq!(world.sh(Engine::Docker, &test_box, script).ok(), "hello");
}

/// Runs `init` with a home of the test's own, in a folder whose own settings must not count.
fn init_after(setup: &str, preset: &str) -> (Output, String) {
    let (world, test_box) = (World::new(), TestBox::unwritten());
    let output = world.outside(&format!(
        "export HOME=$PWD PATH={TOOLS}/bin:$PATH PIP_CONFIG_FILE=/dev/null NPM_CONFIG_GLOBALCONFIG=/dev/null; {setup}
         cd work; echo '{{}}' > package.json; echo registry=https://planted.example.test > .npmrc
         agent-box init {} {preset}",
        test_box.name()
    ));
    let read = |name| fs::read_to_string(test_box.dir().join(name)).unwrap_or_default();
    (output, read("policy.yaml") + &read("box.toml"))
}

#[test]
fn init_takes_the_registry_from_npm_and_not_from_the_current_folder() {
    let (output, files) = init_after("echo registry=https://mirror.example.test:8443/npm/ > .npmrc", "npm");
    assert!(output.ok().contains("from npm=https://mirror.example.test:8443/npm\n"), "{output}");
    assert!(files.contains("port: 8443") && !files.contains("planted"), "{files}");
}

#[test]
fn init_takes_the_index_from_pip_without_its_password() {
    let (output, files) = init_after("export PIP_INDEX_URL=https://me:hunter2@mirror.example.test/simple/", "pypi");
    assert!(output.ok().contains("from pypi=https://mirror.example.test/simple\n"), "{output}");
    assert!(!(files + &output.stdout + &output.stderr).contains("hunter2"));
}

#[test]
fn init_learns_both_default_hosts_from_pip() {
    assert_eq!(init_after("true", "pypi").0.ok().matches(" pypi=https://").count(), 2);
}

#[test]
fn init_takes_the_index_and_the_download_host_from_the_files_of_cargo() {
    let setup = r#"index=.cargo/registry/index/mirror.example.test-0123; mkdir -p $index
        echo '{"dl": "https://files.example.test/crates/{crate}/{version}"}' > $index/config.json
        echo 'source.crates-io.replace-with = "m"
              source.m.registry = "sparse+https://mirror.example.test/index/"' > .cargo/config.toml"#;
    let (output, _) = init_after(setup, "cargo");
    let expected = "from cargo=https://mirror.example.test/index cargo=https://files.example.test/crates\n";
    assert!(output.ok().contains(expected), "{output}");
}

#[test]
fn init_takes_the_mirror_from_apt() {
    let setup = r#"echo 'deb http://mirror.example.test/debian stable main' > sources.list; export APT_CONFIG=$PWD/apt.conf
        echo "Dir::Etc \"$PWD\";" > apt.conf"#;
    let (output, files) = init_after(setup, "apt");
    assert!(output.ok().contains("from apt=http://mirror.example.test/debian\n"), "{output}");
    assert!(files.contains("port: 80,") && files.contains("run_as_user: root"), "{files}");
}

#[test]
fn init_asks_for_the_url_when_the_tool_does_not_know_it() {
    let (output, files) = init_after("true", "cargo");
    output.fails_with("give cargo=URL");
    assert_eq!(files, "");
}

#[test]
fn a_proxy_variable_of_a_package_manager_does_not_reach_the_workload() {
    let world = World::new();
    let flags =
        ["PIP_PROXY", "CARGO_HTTP_PROXY", "YARN_HTTPS_PROXY", "TRUST_PROXY"].map(|name| format!("-e{name}=old"));
    let mut env =
        world.command(Engine::Docker, &world.init(&[]), &flags.each_ref().map(String::as_str), "env | grep =old");
    assert_eq!(env.run().ok(), "TRUST_PROXY=old");
}

#[test]
fn init_names_the_registries_that_it_skips_and_the_argument_that_adds_them() {
    for (preset, setup) in [
        ("pypi", "export PIP_EXTRA_INDEX_URL=https://me:hunter2@files.example.test/more"),
        ("npm", "echo @acme:registry=https://files.example.test/more/ > .npmrc"),
    ] {
        let (output, files) = init_after(setup, preset);
        output.ok();
        assert!(output.stderr.contains(&format!(" {preset}=https://files.example.test/more`")), "{output}");
        assert!(!files.contains("files.example.test") && !output.stderr.contains("hunter2"), "{output}");
    }
}

#[test]
fn go_downloads_a_module_with_the_settings_that_init_took_from_go() {
    let (world, test_box) = (World::new(), TestBox::unwritten());
    let root = format!("{}/clients-debian/usr", lab::paths::CACHE);
    let publish = format!(
        r#"m=example.test/greet; v=$PWD/static/go/$m/@v; mkdir -p $v $m@v1.0.0
        echo "module $m" | tee $v/v1.0.0.mod > $m@v1.0.0/go.mod; echo '{{"Version": "v1.0.0"}}' > $v/v1.0.0.info
        python3 -c "import zipfile; zipfile.ZipFile('$v/v1.0.0.zip', 'w').write('$m@v1.0.0/go.mod')"
        export HOME=$PWD GOROOT=$(echo {root}/lib/go-1.*) GOPROXY=https://mirror.example.test/go GOSUMDB=off
        PATH=$GOROOT/bin:$PATH agent-box init {} go"#,
        test_box.name()
    );
    world.outside(&publish).ok();
    let (test_box, mount) = (test_box.config(&world.trust()), format!("--volume={root}:/debian:ro"));
    let script = "/debian/lib/go-1.*/bin/go mod download example.test/greet@v1.0.0; cat ~/go/pkg/mod/*/greet*/go.mod";
    assert_eq!(world.command(Engine::Docker, &test_box, &[&mount], script).run().ok(), "module example.test/greet");
    assert_eq!(denials(test_box.name()), "");
}

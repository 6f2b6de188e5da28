//! Each way to install, from what `make test-packages` built.

use std::path::Path;

/// `unpack` runs in a lab that has no agent-box, and leaves one under `prefix`.
fn runs_the_main_job(unpack: &str, prefix: &str, then: &str) {
    let dist = Path::new(env!("CARGO_BIN_EXE_lab")).with_file_name("dist");
    assert!(dist.exists(), "{} is missing: run `make e2e T=install`", dist.display());
    super::in_own_lab(&format!(
        r#"
        dist={dist:?} prefix={prefix}
        plain_podman
        rm /run/lab/bin/agent-box /usr/local/bin/{{agent-box,containerd-shim-agent-box-v1}}
        {unpack}
        PATH=$prefix/bin:$PATH
        make_box default
        agent-box install
        grep -F "$prefix/bin/agent-box" /etc/containers/containers.conf.d/agent-box.conf
        [[ $(realpath "$(PATH=/usr/local/bin:/usr/bin command -v containerd-shim-agent-box-v1)") == $prefix/bin/* ]]
        main_job podman --runtime agent-box run
        says 'Nothing to fix' agent-box doctor
        agent-box uninstall
        [[ ! -L /usr/local/bin/containerd-shim-agent-box-v1 ]]
        {then}
        "#
    ));
}

const HAS_MANUAL: &str = r#"
    grep -q 'Apache License' $prefix/share/doc/agent-box/[Lc]*[Et]
    says 'agent-box-doctor(1)' man -l $prefix/share/man/man1/agent-box.1*
    says '--dry-run' man -l $prefix/share/man/man1/agent-box-install.1*
    grep -q doctor $prefix/share/zsh/*/_agent-box
    grep -q doctor $prefix/share/fish/vendor_completions.d/agent-box.fish
    offers() (
        set +eux
        source $prefix/share/bash-completion/completions/agent-box
        COMP_WORDS=(agent-box $1) COMP_CWORD=1
        $(complete -p agent-box | grep -o '_agent[^ ]*') agent-box $1 agent-box
        echo "${COMPREPLY[*]}"
    )
    [[ $(offers doc) == doctor && -z $(offers intern) ]]
"#;

#[test]
fn from_make() {
    runs_the_main_job("cp -r $dist/staged/opt/agent-box $prefix", "/var/lib/made", HAS_MANUAL);
}

#[test]
fn from_the_tarball() {
    let unpack = "tar -xzf $dist/*.tar.gz --strip-components=1 --no-overwrite-dir -C /usr/local";
    runs_the_main_job(unpack, "/usr/local", HAS_MANUAL);
}

/// The lab hides dpkg's database, so the libraries that are installed are unknown to it.
#[test]
fn from_the_deb() {
    let unpack = "says libseccomp2 dpkg-deb -f $dist/*.deb Depends
        mkdir /var/lib/dpkg
        dpkg --log=/dev/null --force-depends --path-include='/usr/share/*' -i $dist/*.deb";
    let remove = "dpkg --log=/dev/null --purge agent-box; [[ ! -e /usr/bin/agent-box ]]";
    runs_the_main_job(unpack, "/usr", &[HAS_MANUAL, remove].concat());
}

#[test]
fn from_cargo() {
    runs_the_main_job("cp -r $dist/cargo $prefix", "/var/lib/cargo", "");
}

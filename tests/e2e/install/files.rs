//! Settings as people really keep them. No daemon runs here.

use super::in_own_lab;

#[test]
fn every_other_byte_of_the_settings_is_kept() {
    in_own_lab(
        r#"
        stand_in dockerd 28.0.0
        file=/etc/docker/daemon.json
        for text in \
            '{\n    "z": 1.50,\n    "runtimes": {\n        "agent-box-mine": {"path": "/x"}\n    },\n    "a": [1,2]\n}\n' \
            '\xef\xbb\xbf{\r\n\t"debug": true\r\n}\r\n' '{}\n'
        do
            printf "$text" >$file
            cp $file original
            agent-box install
            grep -F '"path": "/usr/local/bin/agent-box"' $file
            cmp -n 1 $file original
            if grep -q $'\r' original; then [[ $(grep -vc $'\r$' $file) == 0 ]]; fi
            agent-box uninstall
            cmp $file original
        done

        echo '{"runtimes":{"agent-box":{"path":"/old","runtimeArgs":["--box","work"]}},"debug":true}' >$file
        agent-box install
        [[ $(<$file) == '{"runtimes":{"agent-box":{"path":"/usr/local/bin/agent-box","runtimeArgs":["--box","work"]}},"debug":true}' ]]
        "#,
    );
}

#[test]
fn links_owners_and_modes_are_kept_and_new_files_are_removed() {
    in_own_lab(
        r#"
        plain_podman
        before=$(settings)
        agent-box install
        [[ -s /etc/docker/daemon.json && -s /etc/containerd/config.toml ]]
        agent-box uninstall
        [[ $(settings) == "$before" ]]

        mkdir kept
        echo '{}' >kept/docker.json
        chown 12:34 kept/docker.json
        chmod 640 kept/docker.json
        ln -s ../../tmp/kept/docker.json /etc/docker/daemon.json
        agent-box install
        grep agent-box kept/docker.json
        [[ -L /etc/docker/daemon.json && $(stat -c '%u:%g %a' kept/docker.json) == '12:34 640' ]]
        [[ $(ls -A kept) == docker.json ]]
        "#,
    );
}

#[test]
fn a_file_that_cannot_be_changed_safely_is_left_alone() {
    in_own_lab(
        r#"
        stand_in dockerd 20.10.0
        check() {
            printf "$3" >$1
            cp $1 original
            refuses "$2" agent-box ${4:-install}
            cmp $1 original
            rm $1
        }
        docker=/etc/docker/daemon.json containerd=/etc/containerd/config.toml
        check $docker 'daemon.json: trailing comma at line 3' '{\n"debug": true,\n}'
        [[ -e /etc/containers/containers.conf.d/agent-box.conf ]]
        check $docker 'cannot parse' '// mine\n{}'
        check $docker 'cannot parse' '[]'
        check $docker 'not an object' '{"runtimes": []}'
        check $docker 'written twice' '{"runtimes": {}, "runtimes": {}}'
        check $docker 'UTF-16' '\xff\xfe{\0}\0'
        check $docker 'byte order mark' '\xef\xbb\xbf{}'
        check $docker 'default-runtime' '{"default-runtime": "agent-box", "runtimes": {"agent-box": {"path": "/x"}}}' uninstall
        check $containerd 'at line 2' 'version = 2\n[plugins\n'
        check $containerd 'inline table' 'version = 2\nplugins = {}\n'
        check /etc/containers/containers.conf.d/agent-box.conf 'was not written by' '# mine\n'
        "#,
    );
}

#[test]
fn runtimes_that_were_added_to_containerd_since_keep_runc() {
    in_own_lab(
        r#"
        stand_in containerd 1.6.0
        agent-box install
        echo '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.other]' >>/etc/containerd/config.toml
        agent-box uninstall
        says 'runtimes.runc]' cat /etc/containerd/config.toml
        said 'runtimes.other]'
        [[ $(</tmp/said) != *agent-box* ]]
        "#,
    );
}

#[test]
fn a_program_that_another_user_could_replace_is_not_registered() {
    in_own_lab(
        r#"
        before=$(settings)
        install -d -o 1000 theirs
        cp /usr/local/bin/agent-box theirs
        refuses "/tmp/theirs is not root's" theirs/agent-box install
        [[ $(settings) == "$before" ]]
        "#,
    );
}

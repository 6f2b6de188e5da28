//! Registering with containerd.

use super::in_own_lab;

#[test]
fn containerd_reads_the_handler_beside_runc_in_every_version_of_its_file() {
    in_own_lab(
        r#"
        file=/etc/containerd/config.toml
        check() {
            printf "$1" >$file
            cp $file original
            agent-box install
            containerd config dump >dump
            grep -E 'runtime_type = .io.containerd.agent-box.v1' dump
            grep -E 'runtime_type = .io.containerd.runc.v2' dump
            grep -F 'oom_score = 7' dump
            says 'nothing to change' agent-box install
            agent-box uninstall
            cmp $file original
        }
        check '# mine\noom_score = 7'
        check 'version = 2\r\n# mine\r\noom_score = 7\r\n'
        PATH=/var/cache/agent-box-lab/docker28/usr/bin:$PATH
        check 'version = 2\noom_score = 7\n'
        check 'version = 3\noom_score = 7\n'
        "#,
    );
}

#[test]
fn a_running_containerd_finds_a_shim_that_is_off_its_path() {
    in_own_lab(
        r#"
        docker28 version
        mkdir /var/lib/elsewhere
        mv /usr/local/bin/{agent-box,containerd-shim-agent-box-v1} /var/lib/elsewhere
        make_box default
        says 'link /usr/local/bin/containerd-shim-agent-box-v1' /var/lib/elsewhere/agent-box install
        main_job docker28 run --runtime io.containerd.agent-box.v1
        /var/lib/elsewhere/agent-box uninstall
        [[ ! -L /usr/local/bin/containerd-shim-agent-box-v1 ]]
        "#,
    );
}

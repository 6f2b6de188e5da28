//! Registering with engines that really run.

use super::in_own_lab;

#[test]
fn docker_gains_and_loses_the_runtime_while_a_container_runs() {
    in_own_lab(
        r#"
        bystander=$(docker run -d --pull never localhost/debian sleep infinity)
        started() { docker inspect -f '{{.State.Running}} {{.State.Pid}}' $bystander; }
        first=$(started)
        agent-box uninstall >/dev/null
        refuses 'runtime' docker run --pull never --runtime agent-box localhost/debian true
        make_box work
        before=$(settings)

        says '"path": "/usr/local/bin/agent-box"' agent-box install --dry-run
        [[ $(settings) == "$before" ]]
        refuses 'daemon.json lacks' agent-box doctor
        says 'docker run --runtime agent-box' agent-box install
        if grep -q 'no --annotation' /tmp/said; then
            main_job docker run --runtime agent-box-work
            make_box later
            refuses 'daemon.json lacks' agent-box doctor
            says agent-box-later agent-box install
            main_job docker run --runtime agent-box-later
            rm -r /etc/agent-box/boxes/later
            says agent-box-later agent-box install
        else
            main_job docker run --runtime agent-box --annotation io.agent-box.box=work
        fi
        installed=$(settings)
        says 'nothing to change' agent-box install
        [[ $(settings) == "$installed" ]]
        says 'Nothing to fix' agent-box doctor

        boxed=$(docker run -d --pull never --runtime agent-box localhost/debian sleep infinity)
        refuses "$boxed is still in a box" agent-box uninstall
        docker rm -f $boxed
        says 'nothing was changed' agent-box uninstall --dry-run
        [[ $(settings) == "$installed" ]]
        agent-box uninstall
        [[ $(settings) == "$before" && $(docker info -f '{{.Runtimes}}') != *agent-box* ]]
        [[ $(started) == "$first" && $first == true* ]]
        "#,
    );
}

#[test]
fn a_newer_docker_is_found_by_its_flags_and_gets_no_aliases() {
    in_own_lab(
        r#"
        docker28 version
        agent-box uninstall
        [[ $(docker28 info -f '{{.Runtimes}}') != *agent-box* ]]
        make_box work
        says 'write /etc/docker28/daemon.json' agent-box install
        [[ ! -e /etc/docker/daemon.json && $(</etc/docker28/daemon.json) != *agent-box-work* ]]
        main_job docker28 run --runtime agent-box --annotation io.agent-box.box=work
        "#,
    );
}

#[test]
fn podman_gains_and_loses_the_runtime() {
    in_own_lab(
        r#"
        plain_podman
        make_box work
        before=$(settings)
        refuses agent-box podman --runtime agent-box run --pull never localhost/debian true
        (umask 077 && agent-box install)
        [[ $(stat -c %a /etc/containers/containers.conf.d{,/agent-box.conf} | xargs) == '755 644' ]]
        main_job podman --runtime agent-box --runtime-flag box=work run
        refuses 'no box named absent' podman --runtime agent-box --runtime-flag box=absent run --pull never localhost/debian true

        printf '[engine]\nruntime = "agent-box"\n' >/etc/containers/containers.conf.d/mine.conf
        refuses 'mine.conf makes it the default' agent-box uninstall
        rm /etc/containers/containers.conf.d/mine.conf
        agent-box uninstall
        [[ $(settings) == "$before" ]]
        refuses agent-box podman --runtime agent-box run --pull never localhost/debian true
        "#,
    );
}

#[test]
fn annotations_are_trusted_only_while_podman_is_new_enough() {
    in_own_lab(
        r#"
        marker=/etc/agent-box/podman-annotations-trusted
        for version in 4.6.0 4.10.1 5.0.0; do
            stand_in podman $version
            says 'podman run --runtime agent-box --annotation' agent-box install
            [[ -e $marker ]]
        done
        stand_in podman 4.5.1
        refuses "$marker is for another Podman" agent-box doctor
        says '--runtime-flag box=BOX' agent-box install
        [[ ! -e $marker ]]
        for last in 'agent-box uninstall' 'stand_in podman unknown; refuses "gave no version" agent-box install'; do
            stand_in podman 5.0.0
            agent-box install
            eval "$last"
            [[ ! -e $marker ]]
        done
        "#,
    );
}

#[test]
fn a_user_without_root_changes_only_their_own_podman() {
    in_own_lab(
        r#"
        add_user
        stand_in podman 5.0.0
        before=$(settings)
        says 'use sudo' as_user agent-box install
        grep -F '["/usr/local/bin/agent-box"]' /var/lib/dev/.config/containers/containers.conf.d/agent-box.conf
        [[ -e /var/lib/dev/.config/agent-box/podman-annotations-trusted && $(settings) == "$before" ]]
        as_user agent-box uninstall
        [[ -z $(find /var/lib/dev/.config -type f) ]]
        "#,
    );
}

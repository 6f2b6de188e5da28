//! `doctor`.

use super::in_own_lab;

#[test]
fn a_real_box_runs_and_leaves_nothing_behind() {
    in_own_lab(
        r#"
        agent-box install
        traces() { find /tmp /run /var/lib /etc/agent-box /sys/fs/cgroup -path /run/lab -prune -o -print | sort; }
        touch said
        before=$(traces) mounts=$(</proc/mounts)
        (umask 077 && says 'ok    a real box' agent-box doctor)
        said 'ok    Landlock: version'
        said 'Nothing to fix.'
        [[ $(traces) == "$before" ]]
        # Copies of the outer lab's mounts may go meanwhile.
        [[ -z $(comm -13 <(sort <<<"$mounts") <(sort /proc/mounts)) ]]
        [[ ! -s /run/lab/queries.jsonl ]]
        "#,
    );
}

#[test]
fn the_probe_fails_outside_a_box() {
    in_own_lab(
        r#"
        refuses "in the machine's network" agent-box internal probe "$(readlink /proc/self/ns/net)"
        refuses 'is root' agent-box internal probe other
        refuses 'CapPrm: is not 0' agent-box internal probe other --rootless
        "#,
    );
}

#[test]
fn each_fault_of_a_box_is_named_with_its_fix() {
    in_own_lab(
        r#"
        for name in good policy wiring missing open writable; do make_box $name; done
        cd /etc/agent-box/boxes
        mkdir 'bad name'
        echo 'nonsense: 1' >>policy/policy.yaml
        echo '[' >>wiring/box.toml
        sed -i 's|secret://api|secret://absent|' missing/box.toml
        sed -i 's|secret://api|file:///tmp/key|' open/box.toml
        install -m 644 /run/lab/api-key /tmp/key
        chmod 666 writable/policy.yaml
        agent-box install
        mkdir -p ~/.docker/desktop ~/.config/containers/podman/machine
        refuses '6 to fix.' agent-box doctor
        said 'ok    box good'
        said 'is not a box name'
        said 'FIX   box policy: /etc/agent-box/boxes/policy/policy.yaml:6'
        said 'FIX   box wiring: /etc/agent-box/boxes/wiring/box.toml:3'
        said 'secrets/absent: there is no such secret: run'
        said 'chmod 600 /tmp/key'
        said 'chmod o-w'
        said 'note  Docker Desktop: not supported'
        said 'note  podman machine: untested'
        "#,
    );
}

#[test]
fn a_user_without_root_gets_a_real_box_or_is_told_to_use_cgroup_v2() {
    let verdict = match lab::is_cgroup_v2() {
        true => "says 'ok    a real box' as_user agent-box doctor",
        false => "refuses 'FIX   cgroups: rootless boxes need version 2' as_user agent-box doctor",
    };
    in_own_lab(&format!(
        "add_user
        PATH=/usr/bin:$PATH
        as_user agent-box install
        {verdict}"
    ));
}

# shellcheck shell=bash disable=SC2016,SC2034 # Single quotes hold scripts for containers; suites use the variables.
# What the suites share. The checks use the container `box`, of the engine that `engine` runs, and `plain` under runc.

grep -qw agent-box-lab /proc/cmdline || { echo "this runs only in the guest: use \`make test-vm\`" >&2 && exit 2; }
readonly rootfs=/var/cache/agent-box-lab/image/rootfs
limits=(--memory 64m --memory-swap 64m --pids-limit 100)
failures=0
echo 'nameserver 10.99.0.53' >/etc/resolv.conf
systemctl start dbus
dpkg --install /usr/local/vm/agent-box.deb || exit

# expect WHAT PATTERN COMMAND...: the command succeeds, and all of its output matches the extended regular expression.
expect() {
    local what=$1 pattern="^($2)\$" output
    if output=$("${@:3}" 2>&1 </dev/null) && [[ $output =~ $pattern ]]; then
        echo "ok: $what"
    else
        printf 'WRONG: %s\nexpected %s from %s, got:\n%s\n' "$what" "$pattern" "${*:3}" "$output"
        failures=$((failures + 1))
    fi
}

# Runs a command until it succeeds.
eventually() {
    for _ in {1..120}; do
        if "$@" >/dev/null 2>&1; then break; fi
        sleep 1
    done
    "$@"
}

stop_if_wrong() { if ((failures)); then echo "$failures results were wrong." && exit 1; fi; }
finish() { stop_if_wrong && echo 'Every result was as expected.'; }

# Writes the default box, and its secret, in this directory.
write_box() {
    mkdir -p "$1/boxes/default"
    install -d -m 700 "$1/secrets"
    install -m 600 /run/lab/api-key "$1/secrets/api"
    cp /usr/local/vm/{policy.yaml,box.toml} "$1/boxes/default/"
}

# Starts Docker with its systemd driver, and these further settings. The image's layer is a link, as in the lab.
start_docker() {
    local layer
    mkdir -p /etc/docker
    jq -n '{"exec-opts": ["native.cgroupdriver=systemd"], iptables: false, "ip-masq": false,
        runtimes: {"agent-box": {path: "/usr/bin/agent-box"}}}'" + $1" >/etc/docker/daemon.json
    systemctl start docker
    tar -C "$rootfs" -c etc/debian_version | docker import --change 'ENV PATH=/usr/bin' - stock >/dev/null
    layer=$(docker image inspect -f '{{.GraphDriver.Data.UpperDir}}' stock)
    mv "$layer" "$layer.imported"
    ln -s "$rootfs" "$layer"
    write_box /etc/agent-box
    expect 'Docker uses systemd and cgroup v2' 'systemd 2' docker info -f '{{.CgroupDriver}} {{.CgroupVersion}}'
}

engine() { docker "$@"; }
as_owner() { "$@"; }
pid_of() { as_owner agent-box status --json | jq -r ".[0].pids.$1"; }
cgroup_of() { echo "/sys/fs/cgroup$(cut -d: -f3- "/proc/$1/cgroup")"; }
label_of() { tr -d '\0' <"/proc/$1/attr/current"; }

programs_started() { as_owner agent-box logs default --all | grep -v example.test; }

check_main_job() {
    expect 'an allowed request gets the real key' authorized engine exec box \
        sh -c 'curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth'
    expect 'another host is denied' 'HTTP/[0-9.]+ 403.*other\.example\.test.*' engine exec box \
        curl -sSi https://other.example.test/
    expect 'the programs are on record' '.*/usr/bin/dash.*/usr/bin/curl.*' programs_started
    expect 'both are on record' '.*GET.*/auth.*other\.example\.test.*' as_owner agent-box logs default
}

check_labels() {
    expect "the main process is $1" "$1" label_of "$(pid_of workload)"
    expect "an exec is $1" "$1" engine exec box sh -c 'tr -d "\0" </proc/self/attr/current'
}

# `box` was started with `limits`. The argument is systemctl's --system or --user.
check_cgroups() {
    local own parts part
    own=$(cgroup_of "$(pid_of workload)") parts=${own%.scope}-agent-box.scope
    expect "the workload's scope is where runc's is" "$(dirname "$(cgroup_of "$(engine inspect -f '{{.State.Pid}}' plain)")")/[a-z]+-[0-9a-f]{64}\.scope" \
        echo "$own"
    expect 'its limits are set' $'67108864\n100' cat "$own"/{memory,pids}.max
    expect 'systemd knows them' 67108864 as_owner systemctl "$@" show -P MemoryMax "${own##*/}"
    expect 'an exec is in it' "$(engine exec plain cat /proc/self/cgroup)" engine exec box cat /proc/self/cgroup
    for part in keeper netfence supervisor; do
        expect "the $part is in the parts' scope" "$parts" cgroup_of "$(pid_of "$part")"
    done
    expect 'which has limits of its own' $'1073741824\n64' cat "$parts"/{memory,pids}.max

    expect 'pause' '.*' engine pause box
    expect 'the workload is frozen, and the parts are not' $'frozen 1\nfrozen 0' grep -h frozen {"$own","$parts"}/cgroup.events
    expect 'unpause' '.*' engine unpause box
    expect 'update of the CPU alone' '.*' engine update --cpus 0.9 box
    expect 'update of memory alone' '.*' engine update --memory 80m --memory-swap 80m box
    as_owner systemctl "$@" daemon-reload
    expect 'the new limits and the old outlast a reload of systemd' $'83886080\n100\n90000 100000' cat "$own"/{memory,pids,cpu}.max
    expect 'so do the usual devices' 1 engine exec box sh -c 'head -c1 /dev/urandom | wc -c 2>/dev/null'
    expect 'a process past the memory limit is killed' '.*137' engine exec box \
        sh -c 'dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?'
    expect 'and the box runs on' running engine inspect -f '{{.State.Status}}' box
}

check_freeze() {
    local events
    events=$(cgroup_of "$(pid_of workload)")/cgroup.events
    kill -STOP "$(pid_of supervisor)"
    expect 'a silent supervisor freezes the workload' 'frozen 1' eventually grep 'frozen 1' "$events"
    expect 'status says so' '.* frozen .*' as_owner agent-box status
    kill -CONT "$(pid_of supervisor)"
    expect 'and it resumes when that answers' 'frozen 0' eventually grep 'frozen 0' "$events"
    expect 'exec works again' '' eventually engine exec box true
}

leftovers() {
    as_owner agent-box status --json | jq -c '.[]'
    pgrep -l '^box-'
    as_owner systemctl "${@:2}" list-units --all --no-legend "*$1*.scope"
    find /sys/fs/cgroup /run /home -name "*$1*" -o -path '*/agent-box/run*/*' -not -path '/home/*/boxes/*'
}

is_clean() { ! leftovers "$@" | grep .; }

# The argument is systemctl's --system or --user.
check_removal() {
    local id
    id=$(engine inspect -f '{{.Id}}' box)
    expect 'stop' '.*' engine stop -t 0 box plain
    expect 'rm' '.*' engine rm box plain
    expect 'no process, unit, cgroup or state is left' '' eventually is_clean "$id" "$@"
}

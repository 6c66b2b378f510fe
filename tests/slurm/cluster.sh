#!/usr/bin/env bash
# A real SLURM with a cpu and a gpu partition, in a network namespace that has only loopback.
# Usage, as root on Debian: cluster.sh install | up | exec COMMAND... | down
# STATE is its working folder. ACCOUNTING=0 starts it without slurmdbd, and quick to forget jobs.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
state=${STATE:-${TMPDIR:-/tmp}/fundusflow-slurm}

enter() { echo nsenter --target "$(cat "$state/pids/0-namespace")" --net --mount; }
inside() { $(enter) --wd="$PWD" "$@"; }

daemon() {
    setsid $(enter) "${@:2}" < /dev/null > "$state/log/$1.out" 2>&1 &
    echo $! > "$state/pids/$1"
}

wait_until() {
    for _ in {1..300}; do
        inside timeout 5 bash -c "$1" &> /dev/null && return
        sleep 0.2
    done
    echo "Timed out on: $1. The logs are in $state/log." >&2
    return 1
}

configure() { sed "s|@STATE@|$state|g; s|@HOST@|$(hostname -s)|g" "$here/$1.in" > "$state/$1"; }

install() {
    local packages=(slurmctld slurmd slurm-client slurmdbd munge mariadb-server iproute2)
    dpkg --status "${packages[@]}" &> /dev/null && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
}

start_accounting() {
    local database=(--no-defaults --user=root --datadir="$state/db") socket="$state/db.sock" password
    password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
    mariadb-install-db "${database[@]}" --skip-test-db &> "$state/log/database.out"
    daemon 2-database mariadbd "${database[@]}" --socket="$socket" --bind-address=127.0.0.1 --port=16306
    wait_until "mariadb-admin --no-defaults -S $socket ping"
    mariadb --no-defaults -S "$socket" -e \
        "grant all on slurm_acct_db.* to slurm@localhost identified by '$password'"
    (umask 077 && configure slurmdbd.conf && echo "StoragePass=$password" >> "$state/slurmdbd.conf")
    cat >> "$state/slurm.conf" <<- EOF
	AccountingStorageType=accounting_storage/slurmdbd
	AccountingStorageHost=localhost
	AccountingStoragePort=16819
	AccountingStoragePass=$state/munge.sock
	AccountingStorageTRES=gres/gpu
	EOF
    daemon 3-slurmdbd slurmdbd -D
    wait_until "ss -ltn | grep -q :16819 && sacctmgr -n list cluster"
}

up() {
    [[ ! -e $state/pids/0-namespace ]] || { echo "It is up already." >&2; exit 1; }
    mkdir -p "$state"/{pids,log,ctld,dev,spool/{cpu1,gpu1}}
    setsid unshare --net --mount --propagation private sleep 7200 < /dev/null &> /dev/null &
    echo $! > "$state/pids/0-namespace"
    until [[ $(cat /proc/$!/comm) == sleep ]]; do sleep 0.05; done
    inside ip link set lo up
    inside ip addr add 127.0.0.2/8 dev lo # SLURM cannot look itself up with 127.0.0.1 alone.
    inside mount --bind "$state" /etc/slurm # Job steps lose SLURM_CONF, and look here.
    configure slurm.conf
    configure gres.conf
    for gpu in 0 1; do mknod "$state/dev/gpu$gpu" c 1 3; done # Stand-ins, like /dev/null.

    (umask 077 && head -c 128 /dev/urandom > "$state/munge.key")
    daemon 1-munged munged -F --key-file="$state/munge.key" --socket="$state/munge.sock" \
        --pid-file="$state/munged.pid" --seed-file="$state/munge.seed"
    wait_until "munge -n -S $state/munge.sock"
    if [[ ${ACCOUNTING:-1} == 0 ]]; then echo MinJobAge=2 >> "$state/slurm.conf"; else start_accounting; fi
    daemon 4-slurmctld slurmctld -D
    wait_until "ss -ltn | grep -q :16817"
    for node in cpu1 gpu1; do daemon "5-$node" slurmd -D -N $node; done
    wait_until '[[ $(sinfo -h -N -p cpu,gpu -t idle -o %t | grep -cx idle) == 2 ]]'
}

down() {
    for name in $(ls -r "$state/pids"); do
        pid=$(cat "$state/pids/$name")
        kill "$pid" 2> /dev/null || true
        for _ in {1..50}; do [[ $(ps -o stat= -p "$pid") == [^Z]* ]] && sleep 0.1; done
        [[ $(ps -o stat= -p "$pid") != [^Z]* ]] || kill -9 "$pid"
        rm "$state/pids/$name"
    done
}

case ${1:-} in
    install | up | down) "$1" ;;
    exec) inside "${@:2}" ;;
    *) sed -n 2,4p "$0" && exit 2 ;;
esac

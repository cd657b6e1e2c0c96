#!/usr/bin/env bash
# Runs a command beside a private one-node SLURM cluster on loopback, then stops the cluster and removes its files.
# Needs root, and Debian's packages:  apt-get install slurmctld slurmd slurm-client munge
set -euo pipefail
PATH=$PATH:/usr/sbin
for program in munged slurmctld slurmd sbatch; do
    command -v $program >/dev/null || { echo "no $program: apt-get install slurmctld slurmd slurm-client munge" >&2; exit 1; }
done

folder=$(mktemp -d)
daemons=()
stop() {
    timeout 10 scancel --me || true
    kill "${daemons[@]}" || true
    wait
    rm -rf "$folder"
}
export SLURM_CONF=$folder/slurm.conf
trap stop EXIT
chmod 755 "$folder"
mkdir "$folder/state" "$folder/spool"
free_port() { python -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

# SLURM listens on the address of the machine's own name, so that name must resolve to loopback.
node=$(hostname -s)
[[ $(getent ahostsv4 "$node") == 127.* ]] || { echo "$node must resolve to 127.x.x.x: add it to /etc/hosts" >&2; exit 1; }
cat >"$SLURM_CONF" <<CONF
ClusterName=streamtu
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096
PartitionName=main Nodes=$node Default=YES State=UP
CONF

(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
munged --foreground --origin 127.0.0.1 --socket "$folder/munge.socket" --key-file "$folder/munge.key" \
    --pid-file "$folder/munged.pid" --seed-file "$folder/munged.seed" &>"$folder/munged.log" &
daemons+=($!)
wait_for() {
    for _ in {1..150}; do "$@" && return; sleep 0.2; done
    tail -n 20 "$folder"/*.log >&2
    return 1
}
wait_for test -S "$folder/munge.socket"
slurmctld -D &>"$folder/slurmctld.log" &
daemons+=($!)
slurmd -D &>"$folder/slurmd.log" &
daemons+=($!)
idle() { [[ $(sinfo --noheader --format %T 2>/dev/null) == idle ]]; }
wait_for idle
"$@"

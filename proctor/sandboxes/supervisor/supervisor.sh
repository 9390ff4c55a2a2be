# A sandbox's first process. It starts the commands that Proctor names on the pipe `control`, and
# ends when that pipe closes, so nothing keeps running after its owner was killed.
link=${0%/*}
token=$1
shell=$3

# Opening a pipe for both directions first keeps the next open from waiting for a dead owner.
exec 3<>"$link/control" <"$link/control" 3>&- 4<>"$link/events" >"$link/events" 4>&-

unset http_proxy https_proxy ftp_proxy all_proxy no_proxy
unset HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY

# Each command gets a process group of its own, and a mark by which to find children that left it.
if setsid -f true 2>/dev/null; then
    start() { PROCTOR_COMMAND=$token-$1- setsid -f "$shell" "$link/$1.sh"; }
elif command -v setsid >/dev/null; then
    start() { PROCTOR_COMMAND=$token-$1- setsid "$shell" "$link/$1.sh" & }
else
    start() { PROCTOR_COMMAND=$token-$1- "$shell" "$link/$1.sh" & }
fi

kill_marked() {
    for found in $(grep -lsF "PROCTOR_COMMAND=$1" /proc/[0-9]*/environ); do
        found=${found#/proc/}
        kill -s KILL -- "-${found%/*}" "${found%/*}"
    done
}

# Killed processes fill the limit until they are gone. `sleep` would need one more, so this spins,
# and gives up on a group that nothing reaps.
kill_group() {
    kill -s KILL -- "-$1" "$1"
    tries=50000
    while [ $((tries -= 1)) -gt 0 ] && kill -s 0 -- "-$1"; do :; done
}

serve() {
    while read -r verb command pid; do
        case $verb in
            start) start "$command" </dev/null >/dev/null || echo "refused $command" ;;
            # `kill` is built in, so this works even when the sandbox can start no more processes.
            kill) kill_group "$pid"; echo "killed $command" ;;
            sweep) kill_marked "$token-$command-"; echo "swept $command" ;;
            stop) break ;;
        esac
    done
    return 0
}

mkdir -p "$HOME" "$2" && command -v tar >/dev/null || { echo "unfit -"; exit 1; }
echo "ready -"
# An agent could otherwise write without limit to whatever collects this stream.
exec 2>/dev/null
# While it waits for the subshell, this shell also reaps orphans. An agent may kill the subshell.
until (serve); do echo "restarted -"; done
# The kernel ends all that is left in a namespace. On the host that has to be done here.
[ $$ = 1 ] || kill_marked "$token-"
exit 0

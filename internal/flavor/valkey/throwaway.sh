# Loads the snapshot on standard input into a server that has no port, and prints how many keys it found.
# Arguments: the process ID of a running server, its executable, and more options.
program=/proc/$1/exe
[ -x "$program" ] || program=$2
[ -x "$program" ] || program=${2##*/}
shift 2
dir=$(mktemp -d) || exit 1
server=
trap '[ -z "$server" ] || kill -s KILL "$server" 2>/dev/null; rm -rf "$dir"' EXIT
trap 'exit 1' HUP INT TERM PIPE
cat >"$dir/dump.rdb" || exit 1
: >"$dir/log"
# Where memory runs out, the kernel is to end this server and not a member.
{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
"$program" --dir "$dir" --port 0 --unixsocket socket --save '' --databases 1024 "$@" >"$dir/log" 2>&1 &
server=$!
until grep -qi 'ready to accept' "$dir/log"; do
	kill -0 "$server" 2>/dev/null || {
		server=
		tail -n 5 "$dir/log" >&2
		exit 1
	}
	sleep 0.05 2>/dev/null || sleep 1
done
grep 'keys loaded' "$dir/log"

# Runs before a supervisor starts a node, with no controller. It fails while the start would do harm.
# Defined above it: $id $dir $snapshot $manifest $table $logs $server, and run_client, which runs
# $client with the node's TLS files and account.

hold() {
	echo "this node is held back: $*" >&2
	exit 1
}

[ -z "$dir" ] || CDPATH='' cd -- "$dir" 2>/dev/null || hold "$dir is missing"
own=$(grep "^$id .*myself" -- "$table" 2>/dev/null) || hold "$table is missing or is another node's, so it would start as a new, empty node"

# What it would come back with: all that it acknowledged, a log that may lack its last second, a snapshot, or nothing.
if [ "$logs" = true ]; then
	[ -f "$manifest" ] || hold "its log $manifest is missing"
	has=log booted=$(($(date +%s) - $(cut -d. -f1 /proc/uptime)))
	for file in "${manifest%.manifest}".*.aof; do
		[ ! -f "$file" ] || [ "$(date -r "$file" +%s)" -le "$booted" ] || has=all
	done
else
	for file in "${manifest%.manifest}".*.aof; do
		[ ! -f "$file" ] || [ "$snapshot" -nt "$file" ] || hold "its newest data is in $file, which it would ignore with appendonly off"
	done
	if [ -f "$snapshot" ]; then has=snapshot; else has=nothing; fi
fi

beside=$(command -v -- "$server")
for client in "${beside%/*}/valkey-cli" "${beside%/*}/redis-cli" valkey-cli redis-cli ''; do
	command -v -- "$client" >/dev/null && break
done

# ask NODE COMMAND...: NODE is a line of the node table, which has the port for TLS apart in newer servers.
ask() {
	address=${1#* } && address=${address%% *} && plain=${address%%@*} && at=${plain##*:}
	if [ "$at" = 0 ]; then at=${address##*tls-port=} && at=${at%%,*}; fi
	shift
	[ -n "$client" ] && run_client -h "${plain%:*}" -p "$at" "$@" 2>/dev/null </dev/null | tr -d '\r'
}

field() { printf '%s\n' "$1" | sed -n "s/^$2://p"; }

# snapshot_offset prints how far replication had come at the snapshot, or 0. The field repl-offset is near
# its start, as a mark and a number of 1, 2 or 4 bytes, or as a length and that many digits.
snapshot_offset() {
	bytes=$(od -An -v -tu1 -N256 "$snapshot" | tr -s ' \n' '  ') key=' 250 11 114 101 112 108 45 111 102 102 115 101 116 '
	case $bytes in *"$key"*) set -- ${bytes#*"$key"} ;; *) set -- 0 ;; esac
	case $1 in
	192) echo "$2" ;;
	193) echo $(($2 + ($3 << 8))) ;;
	194) echo $(($2 + ($3 << 8) + ($4 << 16) + ($5 << 24))) ;;
	*)
		digits=$1 number=0
		while [ "$digits" -gt 0 ]; do shift && number=$((number * 10 + $1 - 48)) digits=$((digits - 1)); done
		echo "$number"
		;;
	esac
}

# A line of the table has eight fields, and then the slots.
has_slots() { [ "$(printf '%s\n' "$1" | wc -w)" -gt 8 ]; }

# The loop ends with what the nodes that answer say of this one.
known=0 unknown=0 replaced= primaries=1 voters=0 replicas=
while IFS= read -r node; do
	case $node in "$id "* | vars\ * | '') continue ;; esac
	! has_slots "$node" || primaries=$((primaries + 1))
	view=$(ask "$node" cluster nodes)
	itself=$(printf '%s\n' "$view" | grep "^${node%% *} .*myself")
	# Its own word on whom it follows is newer than the table.
	case ${itself:-$node} in *" $id "*) replicas="$replicas$node
" ;; esac
	[ -n "$itself" ] || continue
	! has_slots "$node" || voters=$((voters + 1))
	if line=$(printf '%s\n' "$view" | grep "^$id "); then
		known=$((known + 1))
		has_slots "$line" || replaced=1
	elif [ "$(printf '%s\n' "$view" | wc -l)" -gt 1 ]; then
		unknown=$((unknown + 1))
	fi
done <"$table"

[ "$unknown" = 0 ] || [ "$unknown" -lt "$known" ] || hold "its cluster has forgotten it"
has_slots "$own" && [ -z "$replaced" ] && [ "$has" != all ] || exit 0

# It would return as a primary with less than it had, and its replicas would copy that.
best= furthest=-1
while IFS= read -r node; do
	[ -n "$node" ] || continue
	info=$(ask "$node" info) name=${node#* } && name=${name%%@*}
	case $(field "$info" loading):$(field "$info" role) in
	1:* | 0:master) hold "its replica at $name is starting, and may have more" ;;
	0:slave) ;;
	*)
		[ "$has" != log ] || continue
		[ -n "$client" ] || hold "its replica at $name may have more, and there is no valkey-cli or redis-cli to ask it with"
		hold "its replica at $name may have more, and does not answer"
		;;
	esac
	# One that has had no link since its own start has only what its own files held.
	if [ "$(field "$info" master_link_down_since_seconds)" = -1 ]; then
		[ "$has" != log ] && printf '%s\n' "$info" | grep -q '^db[0-9]*:keys=' || continue
		[ "$has" = nothing ] || [ "$(field "$info" master_repl_offset)" -gt "$(snapshot_offset)" ] || continue
	fi
	offset=$(field "$info" slave_repl_offset)
	[ "$offset" -le "$furthest" ] || best=$node best_name=$name furthest=$offset
done <<END
$replicas
END
[ -n "$best" ] || exit 0

# Without most primaries there is nobody to vote on it.
if [ $((2 * voters)) -gt "$primaries" ]; then how=force; else how=takeover; fi
ask "$best" cluster failover $how >/dev/null
hold "its replica at $best_name has to take over first"

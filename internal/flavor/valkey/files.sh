# Looks after the files of a node, on its machine.
# Usage: VERB DIR SNAPSHOT LOGDIR LOGNAME NODETABLE NODE_ID TOKEN [ARGUMENT]
# An empty NODE_ID stands for any node. TOKEN names the checkpoint that the kept files belong to. Exit code 3 says that DIR is out of reach.
set -eu
verb=$1 snapshot=./$3 logdir=./$4 logname=$5 table=$6 id=$7 token=$8 argument=${9-}
manifest=$logdir/$logname.manifest kept=ebb-kept aside=ebb-set-aside
CDPATH='' cd -- "$2" 2>/dev/null && [ -r . ] || exit 3

is_node() { grep -q "^$id.*myself" -- "$table" 2>/dev/null; }
is_kept() { [ -n "$token" ] && [ "$(cat $kept/token 2>/dev/null)" = "$token" ]; }
changed_at() { date -r "$1" +%s; }
# The server may run as another user than this script.
give() { chown -R "$(ls -nd -- "$1" | awk '{print $3 ":" $4}')" "$2" 2>/dev/null || true; }
link() { ln -f "$1" "$2" 2>/dev/null || cp -p "$1" "$2"; }
copy() { cp -p "$1" "$2" 2>/dev/null || ln -f "$1" "$2"; }

# log_files DIR prints the files that the log below DIR consists of.
log_files() {
	for file in "$1/$logdir/$logname".*; do
		if grep -F -- "${file##*/}" "$1/$manifest" 2>/dev/null | grep -q 'type [bi]'; then
			printf '%s\n' "$logdir/${file##*/}"
		fi
	done
}

# gather HOW FROM TO links or copies the data files.
gather() {
	[ ! -f "$2/$snapshot" ] || $1 "$2/$snapshot" "$3/$snapshot"
	[ -f "$2/$manifest" ] || return 0
	mkdir "$3/$logdir"
	cp -p "$2/$manifest" "$3/$manifest"
	log_files "$2" | while IFS= read -r file; do $1 "$2/$file" "$3/$file"; done
}

# keep HOW builds the kept folder anew, and swaps it in only when it is whole.
keep() {
	rm -rf $kept.new
	mkdir -m 700 $kept.new
	gather "$1" . $kept.new
	cp -p -- "$table" $kept.new/node-table
	cat >$kept.new/accounts
	echo "$2" >$kept.new/state
	echo "$token" >$kept.new/token
	rm -rf $kept
	mv $kept.new $kept
}

set_aside() {
	mkdir -p $aside
	for file; do
		[ -e "$file" ] || continue
		rm -rf "${aside:?}/$file"
		mv "$file" $aside/
	done
}

case $verb in
inspect)
	echo "now:$(date +%s)"
	[ ! -r /proc/uptime ] || echo "uptime:$(cut -d. -f1 /proc/uptime)"
	! is_node || echo node:1
	! grep -q ',shard-id=' -- "$table" 2>/dev/null || echo shard_ids:1
	if [ -f "$snapshot" ]; then
		echo "snapshot_at:$(changed_at "$snapshot")"
		echo "snapshot_head:$(od -An -v -tx1 -N256 "$snapshot" | tr -d ' \n')"
	fi
	log_files . | {
		at=0 size=0
		while IFS= read -r file; do
			size=$((size + $(wc -c <"$file")))
			[ "$(changed_at "$file")" -le "$at" ] || at=$(changed_at "$file")
			[ ! -f "$snapshot" ] || [ ! "$file" -nt "$snapshot" ] || echo log_is_newer:1
		done
		printf 'log_at:%s\nlog_size:%s\n' "$at" "$size"
	}
	for file in ./*.rdb ./*/*.manifest; do
		[ ! -f "$file" ] || [ "$file" = "$snapshot" ] || [ "$file" = "$manifest" ] || [ "${file#./ebb-}" != "$file" ] || echo "other:${file#./}"
	done
	if is_kept; then
		echo "state:$(cat $kept/state)"
		[ ! -f "$manifest" ] || cmp -s "$manifest" "$kept/$manifest" || echo log_rewritten:1
		[ ! "$snapshot" -nt "$kept/$snapshot" ] || echo snapshot_rewritten:1
	fi
	;;
link)
	is_node || exit 3
	keep link linked
	;;
copy)
	is_kept
	keep copy copied <$kept/accounts
	;;
continues) # prints yes if the log begins with all of the kept one
	[ -f "$kept/$manifest" ] || exit 0
	log_files $kept | {
		while IFS= read -r file; do
			[ -f "$file" ] || exit 0
			size=$(($(wc -c <"$kept/$file")))
			[ "$size" = 0 ] || [ "$file" -ef "$kept/$file" ] || head -c "$size" "$file" | cmp -s - "$kept/$file" || exit 0
		done
		echo yes
	}
	;;
tail) # prints the end of what has been appended to the log, up to the argument in bytes
	last=$(log_files . | grep -F '.incr.aof' | awk -F. '{print $(NF-2), $0}' | sort -n | tail -n 1)
	[ -z "$last" ] || tail -c "$argument" "${last#* }"
	;;
mark)
	! is_kept || echo "$argument" >$kept/state
	;;
restore)
	is_kept
	set_aside "$snapshot" "$logdir"
	gather copy $kept .
	[ ! -d "$logdir" ] || give $kept/node-table "$logdir"
	if ! is_node; then
		cp -p $kept/node-table ebb-node-table
		mv -- ebb-node-table "$table"
	fi
	echo "$argument" >$kept/state
	;;
convert) # makes the snapshot the base of a new log
	is_node
	rm -rf ebb-new-log
	mkdir ebb-new-log
	link "$snapshot" "ebb-new-log/$logname.1.base.rdb"
	printf 'file %s seq 1 type b\n' "$argument" >"ebb-new-log/$logname.manifest"
	give "$snapshot" ebb-new-log
	[ ! -e "$logdir" ] || set_aside "$logdir"
	mv ebb-new-log "$logdir"
	;;
shard-ids) # adds or drops them. A shard gets the ID of its primary.
	is_node
	cp -p -- "$table" ebb-node-table
	awk -v how="$argument" '
		{ line[NR] = $0; follows[$1] = $4 }
		END {
			for (i = 1; i <= NR; i++) {
				$0 = line[i]
				if ($1 != "vars" && NF >= 8) {
					split($2, address, ",")
					shard = $1
					for (hops = 0; hops < NR && length(follows[shard]) > 1; hops++) shard = follows[shard]
					if (how == "add") $2 = address[1] "," address[2] ",shard-id=" shard
					else $2 = address[1] (address[2] == "" ? "" : "," address[2])
				}
				print
			}
		}' <"$table" >ebb-node-table
	sync ebb-node-table
	mv -- ebb-node-table "$table"
	;;
accounts)
	! is_kept || cat $kept/accounts
	;;
release) # the argument names the files that the server no longer writes
	is_kept || exit 0
	rm -rf $kept
	case $argument in *log*) rm -f "$logdir/$logname".* && { rmdir "$logdir" 2>/dev/null || true; } ;; esac
	case $argument in *snapshot*) rm -f "$snapshot" ;; esac
	;;
esac

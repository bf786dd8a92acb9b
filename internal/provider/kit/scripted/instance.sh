# The part of every script that does not depend on how units run.
#
# $dir is an instance's folder, $id its ID, and $stop_timeout in seconds. Each unit that has been
# started has a UNIT.loaded there. The provider defines:
#
#   running UNIT                succeed if it runs, and set $pid
#   keep UNIT                   call off a stop that was left unfinished
#   unsupervise UNIT            see to it that nothing starts it again
#   unsupervise_until_launch UNIT   the same, for a unit that is halted now and launched next
#   halt UNIT                   stop it and all that it started
#   discard UNIT                remove what it has outside $dir
#   report UNIT                 print "unit STATE PID EXIT", and pipe its last output to `said`; a supervisor
#                               adds "supervisor on|off RUN" and "warning TEXT"
#   note_unit UNIT              note that a report of it will follow
#   look_ahead                  find out at once what all those reports need
#   show_log UNIT TAIL FOLLOW

uid=${ebb_uid:-$(id -u)}

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

# choose_base DIR: a folder that the user chose is never removed.
choose_base() {
	chosen=$1
	case $1 in
	/*) base=${1%/} ;;
	?*) base=$HOME/${1%/} ;;
	*) if [ "$uid" = 0 ]; then base=/var/lib/ebb; else base=$HOME/.local/share/ebb; fi ;;
	esac
}

# Others may pass through a folder, since a unit can run as another user, but not read it. The
# removal of a neighbour can take an empty parent away half-way.
make_folder() {
	[ -d "$1" ] || (umask 066 && { mkdir -p "$1" 2>/dev/null || mkdir -p "$1"; }) || exit 1
}

remove_tree() {
	rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; } || exit 1
	rmdir "${1%/*}" "$root" 2>/dev/null
	[ -n "$chosen" ] || rmdir "$base" 2>/dev/null
	return 0
}

# lock keeps out a script that an earlier call left running. It fails if the instance is gone.
lock() {
	[ -d "$dir" ] || return 1
	exec 9<"$dir"
	flock 9 || fail "cannot lock $dir"
}

establish() {
	make_folder "$dir/files"
	make_folder "$dir/work"
	lock || fail "$dir is gone"
}

make_volume() {
	[ -d "$1" ] || { make_folder "$1" && chmod 700 "$1"; } || exit 1
	printf '%s\n' "$1"
}

# volume_users FOLDER prints the labels of every instance on the machine, and then a process that works
# in the folder or has a file open there.
volume_users() {
	[ -d "$1" ] || return 0
	[ ! -e "$root/instances" ] || [ -r "$root/instances" ] || fail "cannot read $root/instances"
	for note in "$root"/instances/*/labels; do
		labels=
		{ read -r labels <"$note"; } 2>/dev/null || [ ! -s "$note" ] || fail "cannot read $note"
		printf 'instance %s\n' "$labels"
	done
	# Its ID is enough to know the folder by, and ls prints that as it is.
	LC_ALL=C ls -l /proc/[0-9]*/cwd /proc/[0-9]*/fd/ 2>/dev/null | grep -e '^/proc/' -e " -> .*/volumes/${1##*/}" | {
		while read -r line; do
			case $line in *'/proc/'[0-9]*) pid=${line#*/proc/} ;; esac
			case $line in *' -> '*) echo "process ${pid%%/*}" && break ;; esac
		done
	}
	return 0
}

# holds PATH ESCAPED succeeds if the file has that content. A short one is read with no process.
holds() {
	[ -f "$1" ] || return 1
	content=
	if [ "${#2}" -gt 2000 ]; then
		content=$(cat "$1" && echo .)
	else
		while IFS= read -r line; do
			content="$content$line
"
			[ "${#content}" -le 2000 ] || return 1
		done <"$1"
		content=$content$line.
	fi
	[ "$content" = "$(printf %b. "$2")" ]
}

# put PATH ESCAPED [OWNER [UMASK]] changes a file in one step, and sets $changed if it differed.
put() {
	changed=
	if holds "$1" "$2"; then
		[ -z "$3" ] || chown -- "$3" "$1" || exit 1
		return 0
	fi
	changed=1
	(umask "${4:-077}" && printf %b "$2" >"$1.ebb-new") || fail "cannot write $1"
	[ -z "$3" ] || chown -- "$3" "$1.ebb-new" || exit 1
	mv -f "$1.ebb-new" "$1" || exit 1
}

# put_remover VERSION COMMANDS leaves a script that destroys the instance without its record.
put_remover() {
	{ read -r first <"$dir/remove"; } 2>/dev/null && [ "$first" = "# $1" ] && return
	(umask 077 && printf '%s\n' "# $1" "$ebb_library" "$2" >"$dir/remove.ebb-new") || fail "cannot write $dir/remove"
	mv -f "$dir/remove.ebb-new" "$dir/remove" || exit 1
}

has_included() { [ "$(cat "$dir/included" 2>/dev/null)" = "$1" ]; }

put_file() {
	case $1 in */*) make_folder "$dir/files/${1%/*}" ;; esac
	put "$dir/files/$1" "$2" "$3"
}

# stale UNIT DIGEST succeeds if the unit runs and has not loaded these files.
stale() {
	running "$1" && [ "$(cat "$dir/$1.loaded" 2>/dev/null)" != "$2" ]
}

# runnable UNIT FOLDER PATH PROGRAM
runnable() {
	[ -d "$2" ] || fail "cannot start unit $1: its folder $2 does not exist"
	hint=
	case $2:$4 in "$dir/work":[!/]*) hint='; to have it copied there, list it under `include`' ;; esac
	case $4 in
	*/*) (cd "$2" && [ -f "$4" ] && [ -x "$4" ]) || fail "cannot start unit $1: $4 does not exist, or is not executable$hint" ;;
	*) (cd "$2" && PATH=${3:-$PATH} && command -v -- "$4" >/dev/null) || fail "cannot start unit $1: there is no $4 in PATH" ;;
	esac
}

# each_unit FUNCTION
each_unit() {
	for note in "$dir"/*.loaded; do
		[ -e "$note" ] || continue
		note=${note##*/}
		"$1" "${note%.loaded}"
	done
}

# halt_all UNIT... stops these in order, and then those that only an earlier revision had.
halt_all() {
	halted=/
	for next; do
		halt "$next"
		halted=$halted$next/
	done
	each_unit halt_other
}

halt_other() { case $halted in *"/$1/"*) ;; *) halt "$1" ;; esac; }

destroy() {
	if lock; then
		each_unit unsupervise
		halt_all "$@"
		for next; do discard "$next"; done
		each_unit discard
	fi
	remove_tree "$dir"
}

said() {
	tail -c 1024 | tail -n 3 | while IFS= read -r line || [ -n "$line" ]; do printf 'said %s\n' "$line"; done
}

describe_unit() {
	printf 'name %s\n' "$1"
	report "$1"
}

# each_folder FUNCTION PREFIX FOLDER... sets $dir to each that is given, and to each with the prefix unless that is empty.
each_folder() {
	visit=$1 prefix=$2
	shift 2
	if [ -n "$prefix" ]; then
		for dir in "$root/instances/$prefix"*; do "$visit"; done
	fi
	for dir; do
		[ -n "$prefix" ] && [ "${dir%/*}" = "$root/instances" ] || "$visit"
	done
}

note_units() { each_unit note_unit; }

# list PREFIX FOLDER... describes the instances of each_folder.
list() {
	for folder in "$base" "$root" "$root/instances"; do
		[ ! -e "$folder" ] || [ -x "$folder" ] || fail "cannot enter $folder"
	done
	[ ! -e "$root/instances" ] || [ -r "$root/instances" ] || fail "cannot read $root/instances"
	each_folder describe "$@"
	echo end
}

describe() {
	[ -d "$dir" ] || return 0
	[ -r "$dir" ] || [ ! -d "$dir" ] || fail "cannot read $dir"
	id=${dir##*.} labels=
	{ read -r labels <"$dir/labels"; } 2>/dev/null
	printf 'instance %s %s\n' "$id" "$labels"
	each_unit describe_unit
}

# have_binary NAME succeeds if the instance has ebb's binary, or can share a neighbour's.
have_binary() {
	for copy in "$dir/$1" "$base"/*/instances/*/"$1"; do
		[ -x "$copy" ] || continue
		[ "$copy" = "$dir/$1" ] || ln "$copy" "$dir/$1" 2>/dev/null || continue
		return 0
	done
	return 1
}

# drop_binaries NAME removes the others. A unit that runs one keeps it until it ends.
drop_binaries() {
	for copy in "$dir"/ebb-*.bin*; do
		[ "$copy" = "$dir/$1" ] || rm -f "$copy"
	done
}

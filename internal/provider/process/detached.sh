# Units as detached processes on a Linux host. UNIT.pid holds the PID, its start time and the boot.
# UNIT.log-writer holds the same for the process that writes its log.

# gate records its own process and then becomes the unit. It holds the instance's lock until then, so
# no other script can find a unit unrecorded. It writes to descriptor 4 if the exec fails.
gate='
trap "{ echo failed >&4; } 2>/dev/null" EXIT
ebb_record() { echo "$$ ${20} $ebb_boot" >"$ebb_note.new"; }
ebb_note=$1 ebb_mv=$2
shift 2
read -r ebb_boot </proc/sys/kernel/random/boot_id && read -r ebb_stat </proc/$$/stat &&
	ebb_record ${ebb_stat##*) } && "$ebb_mv" -f "$ebb_note.new" "$ebb_note" || exit 1
{ exec "$@"; } 4>&- 9<&-'

# launch UNIT FOLDER ARG... calls environ for the unit's variables.
launch() {
	unit=$1 folder=$2
	shift 2
	setsid=$(command -v setsid) || fail "cannot start unit $unit: the host has no setsid"
	(umask 077 && : >>"$dir/$unit.log") || exit 1
	mv=$(command -v mv)
	set -- "$setsid" /bin/sh -c "$gate" ebb "$dir/$unit.pid" "$mv" "$@"
	outcome=$(
		exec 4>&1 >>"$dir/$unit.log" 2>&1
		unset SSH_CLIENT SSH_CONNECTION SSH_AUTH_SOCK SUDO_COMMAND SUDO_USER SUDO_UID SUDO_GID
		(trap 'echo failed >&4' EXIT && cd "$folder" && environ && exec "$@") 2>&1 |
			{ cd "$dir" && exec "$setsid" /bin/sh -c "$gate" ebb "./$unit.log-writer" "$mv" /bin/sh log-writer "./$unit.log" "$max_log"; } >/dev/null 2>&1 &
	) && [ -z "$outcome" ] && return
	await_writer "$unit" 3
	fail "cannot start unit $unit: $(tail -n 1 "$dir/$unit.log")"
}

# recorded UNIT [NOTE] sets $pid and $born, and fails if the unit has had no process since the host booted.
recorded() {
	set -- "$1" "$dir/$1.${2:-pid}"
	[ -e "$2" ] || return 1
	read -r boot </proc/sys/kernel/random/boot_id || fail "cannot tell whether unit $1 runs: the host has no /proc"
	[ -r "$2" ] || [ ! -e "$2" ] || fail "cannot read $2"
	{ read -r pid born then_boot <"$2"; } 2>/dev/null && [ "$then_boot" = "$boot" ] && [ "$pid" -gt 1 ]
}

# await_writer UNIT SECONDS waits until the output of a unit that has ended is in its log. A process that
# has left the unit's group can keep the writer running.
await_writer() (
	recorded "$1" log-writer && alive || exit 0
	limit=$(($(date +%s) + $2))
	while alive && [ "$(date +%s)" -le "$limit" ]; do sleep 0.01 2>/dev/null || sleep 1; done
)

# A zombie is dead once its other threads have gone.
alive() {
	{ read -r stat <"/proc/$pid/stat"; } 2>/dev/null || return 1
	set -- ${stat##*) }
	[ "${20}" = "$born" ] && [ "$1" != X ] && { [ "$1" != Z ] || [ "${18}" -gt 1 ]; }
}

running() { recorded "$1" && alive; }

# This is the one form that all shells take: BusyBox has no --, and dash needs it after -s.
signal() { kill "-$1" "-$pid" 2>/dev/null; }

members() {
	if signal 0; then grep -lsE "\) [^ZX] [0-9]+ $pid $pid " /proc/[0-9]*/stat; fi
}

# left UNIT succeeds if the dead process has left others in its group. The group's number may be a
# stranger's by now, so one of them must write to the unit's log or carry the instance's ID.
left() {
	output=$(recorded "$1" log-writer && alive && echo "/proc/$pid/fd/0") || output=$dir/$1.log
	for member in $(members); do
		member=${member%/stat}
		if [ "$member/fd/2" -ef "$output" ]; then return 0; fi
		if { tr '\0' '\n' <"$member/environ"; } 2>/dev/null | grep -qxF "EBB_ID=$id"; then return 0; fi
	done
	return 1
}

keep() { rm -f "$dir/$1.stopping"; }

# A stop that is repeated keeps the first one's clock, and what a crash left goes at once.
halt() {
	if recorded "$1" && { alive || left "$1"; }; then
		began=$(cat "$dir/$1.stopping" 2>/dev/null)
		if alive; then
			[ -n "$began" ] || { began=$(date +%s) && echo "$began" >"$dir/$1.stopping"; }
			signal TERM || ! alive || fail "cannot stop unit $1: process $pid belongs to another user"
			signal CONT
		fi
		pause=0.01
		while alive || [ -n "$(members)" ]; do
			[ $(($(date +%s) - ${began:-0})) -le "$stop_timeout" ] || signal KILL
			sleep "$pause" 2>/dev/null || sleep 1
			pause=0.1
		done
	fi
	await_writer "$1" 3
	rm -f "$dir/$1.stopping" "$dir/$1.pid" "$dir/$1.log-writer"
}

unsupervise() { :; }

unsupervise_until_launch() { :; }

discard() { :; }

note_unit() { :; }

look_ahead() { :; }

report() {
	log=$dir/$1.log
	# A unit that an earlier release started has no log writer.
	if [ ! -e "$dir/$1.log-writer" ] && [ -f "$log" ] && [ "$(wc -c <"$log" || echo 0)" -gt "$max_log" ]; then
		(umask 077 && tail -c "$max_log" "$log" >"$log.1")
		true >"$log"
	fi
	if recorded "$1"; then
		if alive || { [ -e "$dir/$1.stopping" ] && left "$1"; }; then
			echo "unit running $pid"
			return
		fi
		if left "$1"; then signal KILL; fi
		await_writer "$1" 1
	fi
	echo "unit stopped 0"
	[ -s "$log" ] || log=$log.1
	tail -c 1024 "$log" 2>/dev/null | said
}

show_log() {
	log=$dir/$1.log size=0
	[ ! -f "$log" ] || size=$(($(wc -c <"$log")))
	{ cat "$log.1"; head -c "$size" "$log"; } 2>/dev/null | if [ "$2" = 0 ]; then cat; else tail -n "$2"; fi
	[ "$3" = false ] || exec tail -c "+$((size + 1))" -F "$log"
}

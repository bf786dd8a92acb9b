# Units as detached processes on a Linux host. UNIT.pid holds the PID, its start time and the boot.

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
	set -- "$setsid" /bin/sh -c "$gate" ebb "$dir/$unit.pid" "$(command -v mv)" "$@"
	outcome=$(
		exec 4>&1 >>"$dir/$unit.log" 2>&1
		unset SSH_CLIENT SSH_CONNECTION SSH_AUTH_SOCK SUDO_COMMAND SUDO_USER SUDO_UID SUDO_GID
		cd "$folder" && environ || exit 1
		"$@" &
	) && [ -z "$outcome" ] || fail "cannot start unit $unit: $(tail -n 1 "$dir/$unit.log")"
}

# recorded UNIT sets $pid and $born, and fails if the unit has had no process since the host booted.
recorded() {
	[ -e "$dir/$1.pid" ] || return 1
	read -r boot </proc/sys/kernel/random/boot_id || fail "cannot tell whether unit $1 runs: the host has no /proc"
	[ -r "$dir/$1.pid" ] || [ ! -e "$dir/$1.pid" ] || fail "cannot read $dir/$1.pid"
	{ read -r pid born then_boot <"$dir/$1.pid"; } 2>/dev/null && [ "$then_boot" = "$boot" ] && [ "$pid" -gt 1 ]
}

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
	for member in $(members); do
		member=${member%/stat}
		if [ "$member/fd/2" -ef "$dir/$1.log" ]; then return 0; fi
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
	rm -f "$dir/$1.stopping" "$dir/$1.pid"
}

discard() { :; }

report() {
	log=$dir/$1.log
	if [ -f "$log" ] && [ "$(wc -c <"$log")" -gt "$max_log" ]; then
		(umask 077 && tail -c "$max_log" "$log" >"$log.1")
		true >"$log"
	fi
	if recorded "$1"; then
		if alive || { [ -e "$dir/$1.stopping" ] && left "$1"; }; then
			echo "unit running $pid"
			return
		fi
		if left "$1"; then signal KILL; fi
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

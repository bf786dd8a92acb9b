# Runs a command once on this machine, which the command may reboot, and says how that stands.
# Defined above it: $id and $attempt, and the command as the arguments. It prints "done", "wait REASON" or
# "failed REASON", and after a failure the end of the command's output.

dir=${XDG_STATE_HOME:-$HOME/.local/state}/ebb-maintain
(umask 077 && mkdir -p "$dir") && cd "$dir" && exec 9>lock && flock 9 || exit 1

# A container has the boot ID of its machine, so the start of process 1 counts too.
boot=$(cat /proc/sys/kernel/random/boot_id)-$(sed 's/.*) //' /proc/1/stat 2>/dev/null | cut -d' ' -f20)

say() {
	echo "$*"
	[ "$1" != failed ] || tail -n 5 output
	exit 0
}

last_id= last_attempt= last_boot= code=
{ read -r last_id last_attempt last_boot <run; } 2>/dev/null
{ read -r code <code; } 2>/dev/null

# The command and whatever it leaves in the background hold the lock on `running`.
busy() { [ -e running ] && ! flock -n running true; }

if [ -e /run/systemd/shutdown/scheduled ] || [ "$(systemctl is-system-running 2>/dev/null)" = stopping ]; then
	say wait "the machine is about to go down"
fi
[ -n "$code" ] || ! busy || say wait "the command runs: $(tail -n 1 output)"

if [ "$last_id" = "$id" ]; then
	if [ "$last_boot" != "$boot" ]; then
		# A reboot ends the command by a signal, or before it can leave a code.
		[ "${code:-0}" -gt 0 ] && [ "$code" -le 128 ] || say done
	elif [ -n "$code" ]; then
		# A reboot that it has asked for takes a moment to show.
		age=$(($(date +%s) - $(date -r code +%s)))
		if [ "$age" -ge 0 ] && { [ "$age" -lt 2 ] || { [ "$age" -lt 30 ] && busy; }; }; then say wait "the command has ended, and a reboot may follow"; fi
		[ "$code" != 0 ] || say done
	fi
	[ "$last_attempt" != "$attempt" ] || say failed "its command ended with ${code:-no exit code}"
fi

rm -f code running && : >output && exec 8>running && flock 8 && echo "$id $attempt $boot" >run && sync -f run || exit 1
setsid sh -c 'dir=$PWD; cd && "$@"; echo $? >"$dir/code.new" && mv "$dir/code.new" "$dir/code"' sh "$@" 9>&- >output 2>&1 &
say wait "the command has begun"

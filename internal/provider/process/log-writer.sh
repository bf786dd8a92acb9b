# log-writer LOG MAX copies a unit's output from standard input to LOG. Before LOG would pass MAX bytes
# it becomes LOG.1. It needs no controller, and ends when its input does.
#
# A unit would die of a broken pipe if this ended first. So it ignores the signals of a shutdown, drops
# what it cannot write, and copies without a limit if it cannot fork.
log=$1 max=$2 block=4096
export LC_ALL=C
umask 077
trap '' HUP INT TERM
trap 'exec cat >>"$log"' EXIT
while :; do
	size=$(wc -c <"$log") || size=0
	if [ $((max - size)) -lt $((max / 16)) ]; then
		mv -f "$log" "$log.1" || true >"$log"
		size=0
	fi
	# Unlike head, dd passes each piece on at once and reads no more than it writes.
	copied=$(dd bs=$block count=$(((max - size) / block)) 2>&1 >>"$log") ||
		copied=$(dd bs=$block count=16 2>&1 >/dev/null) || exit
	case $copied in "0+0 "*) break ;; esac
done
trap - EXIT

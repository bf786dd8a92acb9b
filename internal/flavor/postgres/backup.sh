# Works on a base backup, which comes as a tar archive on standard input.
# Usage: VERB VOLUME BINDIR USER
#   verify: prints how many rows it has.
#   seed: makes it the volume's database, and runs $EBB_SQL in that.
set -eu
verb=$1 volume=$2 bin=${3:+$3/} user=$4
umask 077

# PostgreSQL does not run as root.
as_owner() {
	if [ "$(id -u)" = 0 ] && [ -n "$user" ]; then runuser -u "$user" -- "$@"; else "$@"; fi
}

# run DATABASE runs the statements on standard input in a server that has no port, and archives nothing.
run() {
	as_owner "${bin}postgres" --single -j -D "$work/data" -c exit_on_error=on -c synchronous_standby_names= -c archive_mode=off -c ssl=off \
		-c logging_collector=off -c log_destination=stderr -c log_min_messages=warning -c statement_timeout=0 -c shared_buffers=32MB -c huge_pages=off \
		-- "$1" >"$work/log" 2>&1 || { tail -n 5 "$work/log" >&2 && exit 1; }
}

# What a run that was killed has left is a day old, or is that of an earlier try at this seed.
find "$volume" -maxdepth 1 -name 'ebb-backup.*' -mtime +0 -exec rm -rf {} +
[ "$verb" = verify ] || rm -rf "$volume"/ebb-backup.*
work=$(mktemp -d "$volume/ebb-backup.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM PIPE
mkdir "$work/data"
tar -xof - -C "$work/data"
[ "$(id -u)" != 0 ] || [ -z "$user" ] || { chown "$user" "$volume" && chown -R "$user" "$work"; }
cd "$work"
as_owner "${bin}pg_verifybackup" --quiet data

case $verb in
verify)
	echo "COPY (SELECT encode(convert_to(datname, 'UTF8'), 'escape') FROM pg_database WHERE datallowconn) TO '$(echo "$work" | sed "s/'/''/g")/databases' (FORMAT csv, QUOTE E'\\001')" | run postgres
	rows=0
	while IFS= read -r name; do
		# Counting reads each table, and so checks the sums of its pages.
		run "$(printf '%b' "$(printf '%s' "$name" | sed 's/\\\([0-7][0-7][0-7]\)/\\0\1/g')")" <<'END'
DO $$ DECLARE t regclass; n bigint; total bigint := 0; BEGIN
FOR t IN SELECT c.oid FROM pg_class c WHERE relkind = 'r' AND relpersistence = 'p' AND c.oid >= 16384 LOOP
EXECUTE format('SELECT count(*) FROM ONLY %s', t) INTO n; total := total + n; END LOOP;
RAISE WARNING 'ebb counts % rows', total; END $$
END
		rows=$((rows + $(sed -n 's/.*ebb counts \([0-9][0-9]*\) rows.*/\1/p' log | tail -n 1)))
	done <databases
	echo "$rows"
	;;
seed)
	printf '%s\n' "$EBB_SQL" | run postgres
	rm -f data/patroni.dynamic.json data/backup_manifest data/backup_label.old
	rm -rf "$volume/pgdata"
	mv data "$volume/pgdata"
	sync -f "$volume" 2>/dev/null || sync
	;;
esac

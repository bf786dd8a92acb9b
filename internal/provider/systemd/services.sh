# Units as services of systemd. UNIT.service in the instance's folder holds the service's name.
# UNIT.manager is there from its start to its stop, since another manager would start it a second time.
# Services and their variables are kept in the runtime folder, so that no secret reaches a disk without
# need. Once an instance has been supervised it has the file `resident`, and they are in the configuration folder.

if [ "$manager" = system ] || { [ -z "$manager" ] && [ "$uid" = 0 ]; }; then
	scope=--system journal=--unit runtime=/run config=/etc boot=multi-user.target advice=
else
	export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$uid}"
	scope=--user journal=--user-unit runtime=$XDG_RUNTIME_DIR config=${XDG_CONFIG_HOME:-$HOME/.config} boot=default.target
	advice="; for a manager of the user's own, run \`loginctl enable-linger\` there, or else use the system's with ssh.sudo"
fi

volatile=$runtime/systemd/${scope#--} lasting=$config/systemd/${scope#--} lasting_variables=$config/systemd/ebb-env

# locate sets the folders of $service and of its variables.
locate() {
	services=$volatile variables=$runtime/ebb-env
	if [ -e "$dir/resident" ] && ! ours; then services=$lasting variables=$lasting_variables; fi
}

ctl() { systemctl "$scope" --no-ask-password --no-pager "$@" 9<&-; }

# ours succeeds if $service was installed for this instance. The mark is written first and removed last.
ours() {
	marked=
	{ read -r marked <"$services/$service.d/ebb-instance"; } 2>/dev/null
	[ "$marked" = "$id" ]
}

claimed() { [ -e "$services/$service.d/ebb-claimed.conf" ]; }

# named UNIT sets $service, and fails if the unit has none, as after a reboot.
named() {
	if { read -r runs_under <"$dir/$1.manager"; } 2>/dev/null && [ "$runs_under" != "$volatile" ] && [ "$runs_under" != "$lasting" ]; then
		fail "unit $1 was started by the manager of $runs_under, and this login reaches another; go back to the earlier ssh settings, and stop the group before you change them"
	fi
	{ read -r service <"$dir/$1.service"; } 2>/dev/null && locate && ours
}

properties=Id,LoadState,ActiveState,SubState,MainPID,ExecMainCode,ExecMainStatus,InvocationID noted= reported=0

note_unit() {
	id=${dir##*.}
	if named "$1"; then noted="$noted $service"; fi
}

# look_ahead keeps the eight properties of the Nth service in $ahead_N.
look_ahead() {
	[ -n "$noted" ] || return 0
	n=0
	for property in $(ctl show -p "$properties" -- $noted 2>/dev/null); do
		eval "ahead_$((n / 8))=\"\$ahead_$((n / 8)) \$property\""
		n=$((n + 1))
	done
}

# look reads the state of $service.
look() {
	eval "shown=\$ahead_$reported"
	case "$shown " in
	*" Id=$service "*) reported=$((reported + 1)) ;;
	*) shown=$(ctl show -p "$properties" -- "$service") || fail "cannot ask systemd about $service$advice" ;;
	esac
	load= active= state= pid=0 code=0 status=0 run=
	for property in $shown; do
		case $property in
		LoadState=*) load=${property#*=} ;;
		ActiveState=*) active=${property#*=} ;;
		SubState=*) state=${property#*=} ;;
		MainPID=*) pid=${property#*=} ;;
		ExecMainCode=*) code=${property#*=} ;;
		ExecMainStatus=*) status=${property#*=} ;;
		InvocationID=*) run=${property#*=} ;;
		esac
	done
	case $state in
	auto-restart*) active=crashed ;;
	start-pre) [ ! -e "$services/$service.d/$restarts" ] || active=crashed ;; # its guard has yet to agree
	esac
}

# put_unit PATH ESCAPED: systemd warns of a unit file that not all can read.
put_unit() { put "$1" "$2" "" 022; }

put_stop_timeout() {
	# To systemd, 0 is for ever.
	put_unit "$services/$service.d/ebb-stop.conf" "[Service]\\nTimeoutStopSec=${stop_timeout}s 1ms\\n"
}

# put_drop_in SERVICES VARIABLES ESCAPED
put_drop_in() {
	from=$2/$service
	case $from in *%*) from=$(printf '%s\n' "$from" | sed 's/%/%%/g') ;; esac
	put_unit "$1/$service.d/ebb.conf" "$3EnvironmentFile=$from\\n"
}

# install_service UNIT SERVICE KIND TEXT DROP_IN VARIABLES
install_service() {
	if named "$1" && [ "$service" != "$2" ]; then
		unsupervise "$1"
		halt "$1"
		discard "$1"
	fi
	service=$2
	locate
	if ours && [ -e "$dir/resident" ]; then move_to_disk; fi
	if ! ours; then
		look
		[ "$load" = not-found ] && [ ! -e "$services/$service.d/ebb-instance" ] ||
			fail "cannot start unit $1: there is a $service already, and it is not this instance's"
		put "$dir/$1.service" "$service\\n"
		(umask 022 && mkdir -p "$services/$service.d") || exit 1
		put_unit "$services/$service.d/ebb-instance" "$id"
	fi
	make_folder "$variables"
	search=
	[ "$3" = given ] || search="PATH=\"$PATH\"\\n"
	put "$variables/$service" "$search$6"
	put_drop_in "$services" "$variables" "$5"
	put_stop_timeout
	if ! claimed || [ "$services" = "$volatile" ]; then put_unit "$services/$service" "$4"; fi
}

# claim UNIT SERVICE marks a running service as the instance's. Nothing starts it again until it is
# supervised. Its own file stays, also when it is discarded.
claim() {
	service=$2
	locate
	ours || [ ! -e "$services/$service.d/ebb-instance" ] || fail "$service belongs to another instance"
	put "$dir/$1.service" "$service\\n"
	(umask 022 && mkdir -p "$services/$service.d") || exit 1
	put_unit "$services/$service.d/ebb-instance" "$id"
	put "$dir/$1.manager" "$services\\n"
	put_unit "$services/$service.d/ebb-claimed.conf" "[Service]\\nRestart=no\\n"
	case $(ctl is-enabled -- "$service") in
	enabled) ctl --quiet --no-reload disable -- "$service" ;;
	enabled-runtime) ctl --quiet --no-reload --runtime disable -- "$service" ;;
	esac || fail "cannot disable $service"
	ctl daemon-reload || exit 1
}

# hand_over USER VOLUME. The top goes last, so that an interrupted call is repeated.
hand_over() {
	[ -z "$(find "$2" -prune -user "$1")" ] || return 0
	find "$2" -depth -exec chown -h -- "$1" {} + || fail "cannot give $2 to user $1"
}

# running leaves $idle for the halt that follows, if the service has nothing to stop.
running() {
	named "$1" && look || return 1
	case $active in
	active | activating | reloading | refreshing) return 0 ;;
	inactive | failed) idle=$service ;;
	esac
	return 1
}
idle=

keep() { :; }

last_words() { journalctl -q --no-pager -o cat -n 3 "$journal=$service" 2>/dev/null | uniq; }

# launch UNIT [enabled]. The guard is for starts with no controller, so a supervised service is started
# without its drop-in. If that is cut short it stays unsupervised, which the next listing shows.
launch() {
	named "$1" || fail "cannot start unit $1: its service is gone"
	[ -z "$2" ] || enable
	supervised=
	[ -e "$services/$service.d/$restarts" ] && supervised=$(sed 's/\\/\\\\/g' "$services/$service.d/$restarts" 2>/dev/null) && switch_off && reloaded=
	[ -n "$reloaded" ] || ctl daemon-reload || exit 1
	reloaded=1
	put "$dir/$1.manager" "$services\\n"
	complaint=$(ctl start -- "$service" 2>&1) && complaint= || complaint=${complaint:-systemctl failed}
	if [ -n "$supervised" ]; then
		switch_on "$supervised\\n"
		commit
	fi
	[ -z "$complaint" ] || fail "cannot start unit $1: $(printf '%s\n' "$complaint" | head -n 1)" "$(last_words)"
}
reloaded=

halt() {
	named "$1" || return 0
	if [ "$idle" != "$service" ]; then
		put_stop_timeout
		[ -z "$changed" ] || ctl daemon-reload
		if ! complaint=$(ctl stop -- "$service" 2>&1); then # as for one that is not loaded
			look
			[ "$active" = inactive ] || [ "$active" = failed ] || fail "cannot stop unit $1: $complaint"
		fi
	fi
	idle=
	rm -f "$dir/$1.manager"
}

discard() {
	named "$1" || return 0
	ctl reset-failed -- "$service" 2>/dev/null
	if [ -e "$dir/resident" ] && [ "$services" = "$volatile" ]; then move_to_disk; fi
	remove_files "$services" "$variables"
	ctl daemon-reload || exit 1
	rm -f "$services/$service.d/ebb-instance"
	rmdir "$services/$service.d" 2>/dev/null
	return 0
}

# remove_files SERVICES VARIABLES removes all that $service has there, but for its mark.
remove_files() {
	[ -e "$1/$service.d/ebb-claimed.conf" ] || rm -f "$1/$service" || exit 1
	rm -f "$2/$service" "$1/$service.d"/ebb*.conf || exit 1
	rmdir "$1/$service.d" 2>/dev/null
	return 0
}

report() {
	if ! named "$1"; then
		echo "unit stopped 0"
		return
	fi
	look
	case $active in
	inactive | failed | crashed)
		case $code in
		0) echo "unit stopped 0" ;;
		1) echo "unit stopped 0 exit status $status" ;;
		*) echo "unit stopped 0 signal $status" ;;
		esac
		last_words | said
		;;
	activating) echo "unit starting $pid" ;;
	*) echo "unit running $pid" ;;
	esac
	report_supervisor
}

show_log() {
	{ read -r service <"$dir/$1.service"; } 2>/dev/null || return 0
	lines=$2 follow=
	[ "$2" != 0 ] || lines=all
	[ "$3" = false ] || follow=-f
	exec journalctl -q --no-pager -o cat "--lines=$lines" $follow "$journal=$service"
}

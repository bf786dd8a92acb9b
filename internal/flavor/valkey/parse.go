package valkey

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// table is one node's CLUSTER NODES, by node ID.
type table map[string]*entry

// entry is one line of a table.
type entry struct {
	id        string
	host      string
	port, bus int
	// follows is the ID of its primary, or empty for a primary.
	follows string
	epoch   uint64
	// failed says that the node that wrote the line cannot reach it.
	failed bool
	// unanswered says that the writer has no link to it, or waits for its answer to a ping.
	unanswered bool
	slots      slotSet
	// migrating and importing map an open slot to the node at its other end. Only a node's line
	// about itself has them.
	migrating, importing map[int]string
}

// parseNodes reads CLUSTER NODES, and returns the writer's own line too. It leaves out nodes that
// are still being met, whose IDs are made up.
func parseNodes(text string) (t table, self *entry, err error) {
	t = table{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		e, flags, err := parseEntry(fields)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read the node %.60q: %w", line, err)
		}
		if slices.Contains(flags, "handshake") {
			continue
		}
		t[e.id] = e
		if slices.Contains(flags, "myself") {
			self = e
		}
	}
	if self == nil || t[self.id] != self {
		return nil, nil, errors.New("the node does not list itself once")
	}
	return t, self, nil
}

// parseHandshakes returns the entries that parseNodes leaves out.
func parseHandshakes(text string) (entries []*entry) {
	for line := range strings.Lines(text) {
		if !strings.Contains(line, "handshake") {
			continue
		}
		if e, flags, err := parseEntry(strings.Fields(line)); err == nil && slices.Contains(flags, "handshake") {
			entries = append(entries, e)
		}
	}
	return entries
}

func parseEntry(fields []string) (e *entry, flags []string, err error) {
	const id, address, flagList, primary, pingSent, epoch, link, firstSlot = 0, 1, 2, 3, 4, 6, 7, 8
	if len(fields) < firstSlot {
		return nil, nil, errors.New("too few fields")
	}
	flags = strings.Split(fields[flagList], ",")
	e = &entry{id: fields[id], failed: slices.Contains(flags, "fail") || slices.Contains(flags, "fail?") || slices.Contains(flags, "noaddr")}
	e.unanswered = fields[pingSent] != "0" || fields[link] != "connected"
	if fields[primary] != "-" {
		e.follows = fields[primary]
	}
	// The address is HOST:PORT@BUS, then other names. An IPv6 host has no brackets.
	endpoint, names, _ := strings.Cut(fields[address], "@")
	bus, _, _ := strings.Cut(names, ",")
	if e.bus, err = strconv.Atoi(bus); err != nil {
		return nil, nil, errors.New("it has no bus port")
	}
	colon := strings.LastIndexByte(endpoint, ':')
	if e.port, err = strconv.Atoi(endpoint[colon+1:]); err != nil || colon < 0 {
		return nil, nil, errors.New("it has no port")
	}
	e.host = endpoint[:colon]
	if e.epoch, err = strconv.ParseUint(fields[epoch], 10, 64); err != nil {
		return nil, nil, errors.New("it has no epoch")
	}
	for _, field := range fields[firstSlot:] {
		if !e.addSlots(field) {
			return nil, nil, fmt.Errorf("%.20q names no slots", field)
		}
	}
	return e, flags, nil
}

// addSlots reads 5, 5-9, [5->-ID] or [5-<-ID].
func (e *entry) addSlots(field string) bool {
	if open, ok := strings.CutPrefix(field, "["); ok {
		arrow, into := "->-", &e.migrating
		if !strings.Contains(open, arrow) {
			arrow, into = "-<-", &e.importing
		}
		number, peer, found := strings.Cut(strings.TrimSuffix(open, "]"), arrow)
		slot, ok := parseSlot(number)
		if !found || !ok {
			return false
		}
		if *into == nil {
			*into = map[int]string{}
		}
		(*into)[slot] = peer
		return true
	}
	from, to, isRange := strings.Cut(field, "-")
	if !isRange {
		to = from
	}
	first, okFirst := parseSlot(from)
	last, okLast := parseSlot(to)
	if !okFirst || !okLast || first > last {
		return false
	}
	for slot := first; slot <= last; slot++ {
		e.slots.add(slot)
	}
	return true
}

func parseSlot(text string) (int, bool) {
	slot, err := strconv.Atoi(text)
	return slot, err == nil && slot >= 0 && slot < slotCount
}

// info is the answer to INFO or CLUSTER INFO.
type info map[string]string

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok && !strings.HasPrefix(name, "#") {
			fields[name] = value
		}
	}
	return fields
}

// number returns 0 for a field that the server does not have.
func (i info) number(name string) int64 {
	n, err := strconv.ParseInt(i[name], 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// keys counts the keys in all databases, and those of them that have a time to live.
func (i info) keys() (all, expiring int64) {
	for name, value := range i {
		var keys, expires int64
		if _, err := fmt.Sscanf(value, "keys=%d,expires=%d", &keys, &expires); err == nil && strings.HasPrefix(name, "db") {
			all, expiring = all+keys, expiring+expires
		}
	}
	return all, expiring
}

// memory is what the server holds against its maxmemory.
func (i info) memory() int64 { return i.number("used_memory") - i.number("mem_not_counted_for_evict") }

// now is the Unix time on the server's machine, and startedAt is when it started, to within a second.
func (i info) now() int64       { return i.number("server_time_usec") / 1e6 }
func (i info) startedAt() int64 { return i.now() - i.number("uptime_in_seconds") }

// movesAtomically reports whether the server has CLUSTER MIGRATESLOTS.
func (i info) movesAtomically() bool {
	v := i.version()
	return v.name == "Valkey" && v.major >= 9
}

// databases returns how many databases the server's keys need: the highest that has any, plus one.
func (i info) databases() (n int64) {
	for name, value := range i {
		digits, isDatabase := strings.CutPrefix(name, "db")
		if index, err := strconv.ParseInt(digits, 10, 64); err == nil && isDatabase && strings.HasPrefix(value, "keys=") {
			n = max(n, index+1)
		}
	}
	return n
}

func (i info) hasOtherDatabases() bool { return i.databases() > 1 }

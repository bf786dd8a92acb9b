package valkey

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

//go:embed files.sh
var filesScript string

// The states of the kept files. The last two are followed by the run_id of the server concerned.
const (
	// keptLinked: they are links to the files of the running server.
	keptLinked = "linked"
	// keptCopied: they are copies, made after its stop.
	keptCopied = "copied"
	// keptNeeded: the server came back without their data.
	keptNeeded = "needed "
	// keptRestored: they were put back under a running server, which has yet to load them.
	keptRestored = "restored "
)

// errNoFiles says that ebb cannot get at a node's files, as in an image without a shell.
var errNoFiles = errors.New("its files are out of reach")

// folder is the data folder of a node.
type folder struct {
	storage
	c  *model.Cluster
	in *model.InstanceInfo
	// token names the checkpoint that the kept files must belong to.
	token string
}

// run carries out a verb of files.sh.
func (d folder) run(ctx context.Context, verb, argument string, input ...byte) (string, error) {
	if d.Dir == "" {
		return "", errNoFiles
	}
	args := []string{"sh", "-c", filesScript, "sh", verb, d.Dir, d.Snapshot, d.LogDir, d.LogName, d.NodeTable, d.in.Member, d.token, argument}
	out, err := d.c.Exec(ctx, d.in, model.Exec{Args: args, Stdin: input})
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot get at the files of %s: %w", d.in.Name, err)
	case out.Code == 3 || out.Code == 126 || out.Code == 127:
		return "", errNoFiles
	}
	return string(out.Stdout), command.Failure("the step '"+verb+"' on the files of "+d.in.Name, out)
}

func (d folder) do(ctx context.Context, verb, argument string) error {
	_, err := d.run(ctx, verb, argument)
	return err
}

func (d folder) keptPath() string { return path.Join(d.Dir, "ebb-kept") }

// contents is what a data folder holds. Times are Unix times on its machine, and 0 without the file.
type contents struct {
	now, bootedAt int64
	// isNode says that the node table is there, and is this node's.
	isNode bool
	// shardIDs says that the table has those.
	shardIDs bool
	// snapshotAt is the instant that the snapshot shows, and logAt the last write to the log.
	snapshotAt, logAt, logSize int64
	// logIsNewer says that the log was written to after the snapshot was.
	logIsNewer bool
	// other names a data file that the settings do not.
	other string
	// kept is the state of the kept files, if there are any. The others say that theirs is another log,
	// and an older snapshot.
	kept                            string
	logRewritten, snapshotRewritten bool
	// history and offset say how far replication had come at the snapshot, if it tells.
	history string
	offset  int64
}

func (d folder) inspect(ctx context.Context) (*contents, error) {
	text, err := d.run(ctx, "inspect", "")
	if err != nil {
		return nil, err
	}
	i := parseInfo(text)
	has := &contents{
		now: i.number("now"), isNode: i["node"] != "", snapshotAt: i.number("snapshot_at"), logAt: i.number("log_at"), logSize: i.number("log_size"),
		logIsNewer: i["log_is_newer"] != "", other: i["other"], kept: i["state"], logRewritten: i["log_rewritten"] != "",
		snapshotRewritten: i["snapshot_rewritten"] != "", shardIDs: i["shard_ids"] != "",
	}
	if i["uptime"] != "" {
		has.bootedAt = has.now - i.number("uptime")
	}
	head, _ := hex.DecodeString(i["snapshot_head"])
	fields := info{"ctime": snapshotField(head, "ctime"), "repl-offset": snapshotField(head, "repl-offset")}
	has.snapshotAt = cmp.Or(fields.number("ctime"), has.snapshotAt)
	has.history, has.offset = snapshotField(head, "repl-id"), fields.number("repl-offset")
	return has, nil
}

// snapshotField returns one of the short fields that a snapshot begins with, or nothing. A value is its
// length and its text, or a mark and a number of 1, 2 or 4 bytes.
func snapshotField(head []byte, name string) string {
	_, rest, found := bytes.Cut(head, append([]byte{0xfa, byte(len(name))}, name...))
	if !found || len(rest) < 5 {
		return ""
	}
	switch mark, value := int(rest[0]), rest[1:]; {
	case mark == 0xc0:
		return strconv.Itoa(int(int8(value[0])))
	case mark == 0xc1:
		return strconv.Itoa(int(int16(binary.LittleEndian.Uint16(value))))
	case mark == 0xc2:
		return strconv.Itoa(int(int32(binary.LittleEndian.Uint32(value))))
	case mark < 64 && mark <= len(value):
		return string(value[:mark])
	}
	return ""
}

// loadable reports whether a server with this storage would find a file to load.
func (has *contents) loadable(st storage) bool {
	return st.Logs && has.logAt > 0 || !st.Logs && has.snapshotAt > 0
}

// readFiles returns the files that match a pattern on the node's machine, and when the last was changed.
func readFiles(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, pattern string) (text string, edited int64, err error) {
	const script = `set -e; IFS=; for f in $1; do date -r "$f" +%s >&2; cat -- "$f"; echo; done`
	out, err := c.Exec(ctx, in, model.Exec{Args: []string{"sh", "-c", script, "sh", pattern}})
	if err != nil || out.Code != 0 {
		return "", 0, errors.Join(err, errNoFiles)
	}
	for line := range strings.FieldsSeq(string(out.Stderr)) {
		at, _ := strconv.ParseInt(line, 10, 64) // 0 for any other output
		edited = max(edited, at)
	}
	return string(out.Stdout), edited, nil
}

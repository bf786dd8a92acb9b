package valkey

import (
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
	// snapshotAt is the instant that the snapshot shows, and logAt the last write to the log.
	snapshotAt, logAt, logSize int64
	// logIsNewer says that the log was written to after the snapshot was.
	logIsNewer bool
	// other names a data file that the settings do not.
	other string
	// kept is the state of the kept files, if there are any. logRewritten says that they have another log.
	kept         string
	logRewritten bool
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
	}
	if i["uptime"] != "" {
		has.bootedAt = has.now - i.number("uptime")
	}
	// A snapshot says when it was begun, in a field of 32 bits.
	head, _ := hex.DecodeString(i["snapshot_head"])
	if _, rest, found := strings.Cut(string(head), "\xfa\x05ctime\xc2"); found && len(rest) >= 4 {
		has.snapshotAt = int64(binary.LittleEndian.Uint32([]byte(rest)))
	}
	return has, nil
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

package valkey

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sourcegraph/conc/iter"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// shardsAtOnce bounds the forks that a snapshot causes, and the controller's buffers.
const shardsAtOnce = 4

// Snapshot has each primary stream its data, as to a new replica. Shards have no common instant, so it
// counts only if no slot has moved meanwhile.
func (f *flavor) Snapshot(ctx context.Context, c *model.Cluster, store func(string, func(io.Writer) error) error) (model.Contents, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.Contents{}, err
	}
	s.close()
	if reason := s.inFlux(); reason != "" {
		return model.Contents{}, model.Pendingf("%s", reason)
	}
	owners, contents := s.owners(), model.Contents{Slots: map[string]model.Numbers{}}
	newest := owners[0].info.version()
	for _, n := range owners {
		if contents.Slots[partName(n)] = model.NumbersOf(n.slots.list()...); n.info.version().format() > newest.format() {
			newest = n.info.version()
		}
	}
	contents.Version = newest.String()
	if err := cmp.Or(iter.Mapper[*node, error]{MaxGoroutines: shardsAtOnce}.Map(owners, func(n **node) error {
		return store(partName(*n), func(w io.Writer) error { return f.download(ctx, c, s.login, *n, w) })
	})...); err != nil {
		return contents, err
	}
	after, err := f.survey(ctx, c)
	if err != nil {
		return contents, err
	}
	after.close()
	same := func(a, b *node) bool {
		return a.info["run_id"] == b.info["run_id"] && a.epoch == b.epoch && a.slots == b.slots
	}
	if after.inFlux() != "" || !slices.EqualFunc(owners, after.owners(), same) {
		return contents, model.Pendingf("slots moved, or a primary changed, during the snapshot")
	}
	return contents, nil
}

func partName(n *node) string { return fmt.Sprintf("slot-%05d.rdb", n.slots.list()[0]) }

// inFlux says why the primaries do not have each key exactly once, or nothing.
func (s *survey) inFlux() string {
	slots := 0
	for _, n := range s.owners() {
		if slots += n.slots.count(); len(n.migrating)+len(n.importing) > 0 || n.loading() {
			return n.in.Name + " is moving slots or loading its data"
		}
	}
	if slots > slotCount {
		return "two primaries claim one slot"
	}
	return cmp.Or(s.outage(), s.uncovered(), s.busy())
}

// download asks for the first half of a replication, which is a snapshot file.
func (f *flavor) download(ctx context.Context, c *model.Cluster, l login, n *node, w io.Writer) error {
	conn, err := c.Dial(ctx, n.in, n.in.Ports[clientPort])
	if err != nil {
		return model.Pendingf("cannot reach %s: %s", n.in.Name, plain(err))
	}
	defer conn.Close()
	raw := conn
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	if f.TLS != nil {
		config, err := f.TLS.Config(c, n.in)
		if err != nil {
			return err
		}
		conn = tls.Client(raw, config)
	}
	commands := [][]string{{"REPLCONF", "rdb-only", "1"}, {"REPLCONF", "capa", "eof"}}
	if v := n.info.version(); v.name == "Valkey" && v.major >= 8 { // or it would write the format of an older replica
		commands = append(commands, []string{"REPLCONF", "version", n.info["valkey_version"]})
	}
	if l.user != "" {
		commands = slices.Insert(commands, 0, []string{"AUTH", l.user, l.password})
	}
	in, header := bufio.NewReaderSize(conn, 1<<16), ""
	for _, words := range append(commands, []string{"SYNC"}) {
		if header, err = exchange(conn, in, words); err != nil {
			return errors.Join(fmt.Errorf("%s failed on %s: %w", words[0], n.in.Name, err), context.Cause(ctx))
		}
	}
	if mark, open := strings.CutPrefix(header, "$EOF:"); open {
		err = copyUntil(w, in, []byte(mark))
	} else if size, unread := strconv.ParseInt(strings.TrimPrefix(header, "$"), 10, 64); unread == nil {
		_, err = io.CopyN(w, in, size)
	} else {
		err = fmt.Errorf("it answers %.40q", header)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("the snapshot of %s broke off: %w", n.in.Name, err), context.Cause(ctx))
	}
	return nil
}

// exchange sends a command, and returns the first line of its answer. The client library cannot read what follows SYNC.
func exchange(out io.Writer, in *bufio.Reader, words []string) (line string, err error) {
	request := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	_, err = out.Write(request)
	for line == "" && err == nil { // empty lines keep the connection alive
		line, err = in.ReadString('\n')
		line = strings.TrimSpace(line)
	}
	if refusal, refused := strings.CutPrefix(line, "-"); refused {
		return "", errors.New(refusal)
	}
	return line, err
}

// copyUntil copies up to a mark, after which the server sends nothing.
func copyUntil(w io.Writer, r io.Reader, mark []byte) error {
	buffer := make([]byte, 0, 1<<18+len(mark))
	for {
		n, err := r.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		safe := max(0, len(buffer)-len(mark))
		if _, err := w.Write(buffer[:safe]); err != nil {
			return err
		}
		if buffer = append(buffer[:0], buffer[safe:]...); bytes.Equal(buffer, mark) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

//go:embed throwaway.sh
var throwawayScript string

var loadedKeys = regexp.MustCompile(`keys loaded: (\d+), keys expired: (\d+)(?:, all fields expired: (\d+))?`)

// VerifySnapshot has the group's own program load each part, beside a member. ebb must find as many keys in it.
func (f *flavor) VerifySnapshot(ctx context.Context, c *model.Cluster, from *model.Origin) (total int64, err error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return 0, err
	}
	defer s.close()
	up := s.where(func(n *node) bool { return n.table != nil && n.in.Phase.Life() == model.Alive })
	if len(up) == 0 {
		return 0, errors.New("no node answers, and the throwaway server runs beside one")
	}
	beside := best(up, func(n *node) []int { return []int{-n.info.version().format(), rank(n.follows == "")} })
	args := []string{"sh", "-c", throwawayScript, "sh", beside.info["process_id"], beside.info["executable"]}
	args = append(args, beside.moduleArguments(ctx)...)
	for _, part := range from.Snapshot.Parts {
		err := from.Read(ctx, part, func(r io.Reader) error {
			keys, err := loadBeside(ctx, c, beside.in, args, r)
			total += keys
			return err
		})
		if err != nil {
			return 0, fmt.Errorf("%s: %w", part.Name, err)
		}
	}
	return total, nil
}

func loadBeside(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, args []string, file io.Reader) (keys int64, err error) {
	feed, copied := io.Pipe()
	counted := make(chan error)
	panics.Go(func() {
		err := panics.Catch(func() error {
			return readSnapshot(io.TeeReader(file, copied), func(r record) error {
				keys += int64(rank(!r.library))
				return nil
			})
		})
		if err == nil {
			_, err = io.Copy(copied, file)
		}
		copied.Close()
		counted <- err
	})
	out, err := c.Exec(ctx, in, model.Exec{Args: args, Feed: feed})
	feed.Close()
	if unread := <-counted; unread != nil && !errors.Is(unread, io.ErrClosedPipe) {
		return 0, unread
	}
	if err = cmp.Or(err, command.Failure("the throwaway server beside "+in.Name, out)); err != nil {
		return 0, err
	}
	var loaded int64
	for i, digits := range loadedKeys.FindStringSubmatch(string(out.Stdout)) {
		if n, _ := strconv.ParseInt(digits, 10, 64); i > 0 { // 0 for a count that the server does not have
			loaded += n
		}
	}
	if loaded != keys {
		return 0, fmt.Errorf("ebb finds %d keys in it, and the server %d", keys, loaded)
	}
	return keys, nil
}

// moduleArguments returns what makes another server load the node's modules.
func (n *node) moduleArguments(ctx context.Context) (args []string) {
	list, _ := n.conn.ask(ctx, commandTimeout, []string{"MODULE", "LIST"})[0].ToArray() // then the load says what it lacks
	for _, module := range list {
		fields, _ := module.AsMap()
		if file, options := textOf(fields["path"]), fields["args"]; strings.Contains(file, "/") {
			words, _ := options.AsStrSlice()
			args = slices.Concat(args, []string{"--loadmodule", file}, words)
		}
	}
	return args
}

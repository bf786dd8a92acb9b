package cli

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/spec"
)

const starter = `# Three real etcd members, run as local processes by the server that is built into ebb.
version: 1
stack: %s
groups:
  kv:
    size: 3
    provider: process
    flavor: etcd
`

//go:embed production.yaml.tmpl
var productionTemplate string

// production is what `init FLAVOR` writes.
type production struct {
	Stack, Flavor, Group, Client string
	Size, Replicas               int
	Hosts                        []string
	User, Key                    string
	// Program is a file to send to the hosts, with its Digest.
	Program, Digest string
}

func (a *app) initCommand() *cobra.Command {
	var file string
	var p production
	cmd := &cobra.Command{
		Use: "init [FLAVOR]", Short: "Write a starter spec, or one that is fit for production", Args: takes(0, 1),
		Long:      "Write a starter spec. With a flavor (etcd, valkey or cockroach), write one with TLS and a password, for systemd on your hosts or for this machine.",
		Example:   "  ebb init\n  ebb init --stack shop -f shop.yaml\n  ebb init etcd --hosts admin@10.0.0.1,10.0.0.2,10.0.0.3",
		ValidArgs: []string{"etcd", "valkey", "cockroach"},
		RunE: func(_ *cobra.Command, args []string) error {
			dir, err := filepath.Abs(filepath.Dir(file))
			if err != nil {
				return err
			}
			options := spec.Options{Name: file, Dir: dir, Catalog: a.catalog}
			text, what := fmt.Sprintf(starter, p.Stack), "a three-member etcd cluster"
			if read, err := spec.Parse([]byte(text), options); err != nil || read.Name != p.Stack {
				return exitf(exitUsage, "%q cannot be a stack's name; use lower-case letters, digits and -", p.Stack)
			}
			if p.Flavor = first(args); p.Flavor != "" || len(p.Hosts) > 0 || p.User+p.Key+p.Program != "" {
				if text, err = p.write(); err != nil {
					return exitf(exitUsage, "%v", err)
				}
				if _, err := spec.Parse([]byte(text), options); err != nil {
					return exitf(exitUsage, "these arguments give a spec that is not valid, so nothing was written:\n%v", err)
				}
				what = fmt.Sprintf("%d members of %s, secured", p.Size, p.Flavor)
			}
			if err := writeNew(file, text); err != nil {
				return err
			}
			named := ""
			if file != "ebb.yaml" {
				named = " -f " + file
			}
			a.out.line("Wrote %s: %s. Start it: ebb apply%s", file, what, named)
			if len(p.Hosts) > 0 {
				a.out.line("To try the hosts first: ebb check%s", named)
			}
			if p.Flavor != "" {
				a.out.line("Then use it: ebb connect %s -- %s", p.Group, p.Client)
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&file, "file", "f", "ebb.yaml", "the `file` to write")
	cmd.Flags().StringVar(&p.Stack, "stack", "demo", "the stack's `name`")
	cmd.Flags().StringSliceVar(&p.Hosts, "hosts", nil, "the `addresses` of Linux machines with sshd and systemd, with commas; USER@ in front of one names the login on all")
	cmd.Flags().StringVar(&p.Key, "ssh-key", "", "the private key `file` for the hosts, if your SSH configuration does not name it")
	cmd.Flags().StringVar(&p.Program, "program", "", "the server's executable `file`, for ebb to send to hosts that lack it")
	return cmd
}

// write works out the rest of the settings, and returns the spec.
func (p *production) write() (string, error) {
	for i, host := range p.Hosts {
		user, address, named := strings.Cut(strings.TrimSpace(host), "@")
		if !named {
			user, address = "", user
		}
		if user != "" && p.User != "" && user != p.User {
			return "", fmt.Errorf("all hosts have one login, and %s and %s differ; set others in your SSH configuration", p.User, user)
		}
		p.User, p.Hosts[i] = cmp.Or(user, p.User), address
	}
	switch n := cmp.Or(len(p.Hosts), 3); p.Flavor {
	case "etcd": // an even member adds no safety, and is of more use as a spare
		p.Group, p.Client, p.Size = "kv", "etcdctl member list", min(n-1+n%2, 5)
	case "valkey":
		p.Group, p.Client, p.Size, p.Replicas = "cache", "valkey-cli cluster info", 2*max(n, 3), 1
	case "cockroach":
		p.Group, p.Client, p.Size = "db", "cockroach sql", max(n, 3)
	default:
		return "", errors.New("name one of the flavors etcd, valkey and cockroach, as in: ebb init etcd --hosts A,B,C")
	}
	switch {
	case len(p.Hosts) > 0 && len(p.Hosts) < 3:
		return "", errors.New("a cluster outlives the loss of a host only if it has three or more")
	case p.Program != "" && p.Flavor == "cockroach":
		return "", errors.New("--program is for etcd and valkey; install cockroach on the hosts, where ebb runs its commands too")
	}
	var err error
	if p.Key != "" && !strings.HasPrefix(p.Key, "~/") {
		p.Key, err = filepath.Abs(p.Key)
	}
	if p.Program != "" && err == nil {
		err = p.readProgram()
	}
	if err != nil {
		return "", err
	}
	var text strings.Builder
	quote := func(word string) (string, error) { // JSON's strings are YAML's too
		quoted, err := json.Marshal(strings.ReplaceAll(word, "${var.", "$${var."))
		return string(quoted), err
	}
	err = template.Must(template.New("spec").Delims("<<", ">>").Funcs(template.FuncMap{"quote": quote}).Parse(productionTemplate)).Execute(&text, p)
	return text.String(), err
}

// InUse returns how many of the hosts are no spares.
func (p *production) InUse() int { return min(len(p.Hosts), p.Size) }

func (p *production) readProgram() (err error) {
	if p.Program, err = filepath.Abs(p.Program); err != nil {
		return err
	}
	program, err := os.Open(p.Program)
	if err != nil {
		return err
	}
	defer program.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, program)
	p.Digest = fmt.Sprintf("%x", sum.Sum(nil))
	return err
}

// writeNew writes a file that does not exist yet.
func writeNew(file, text string) error {
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return exitf(exitRefused, "%s exists, and is left as it is; name another file with -f", file)
	} else if err != nil {
		return err
	}
	if _, err = out.WriteString(text); errors.Join(err, out.Close()) != nil {
		return errors.Join(fmt.Errorf("cannot write %s: %w", file, err), os.Remove(file))
	}
	return nil
}

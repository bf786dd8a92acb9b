package cli

import (
	"errors"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

func (a *app) hostsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "hosts [TARGET]", Short: "List machines, with what runs on them in all stacks", Example: "  ebb hosts\n  ebb hosts kv -o json", Args: takes(0, 1),
		ValidArgsFunction: a.completeTargets(1, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			list, err := get[api.Hosts](cmd.Context(), a, "/v1/hosts", targetQuery(args))
			if err != nil {
				return err
			}
			return show(a, list, func() { a.out.hosts(list.Hosts) })
		},
	}
}

func (s *screen) hosts(hosts []api.Host) {
	var rows []row
	for _, h := range hosts {
		var guests, notes []string
		for _, guest := range h.Guests {
			stack, _, _ := strings.Cut(guest.Name, "/")
			name := stack + "/" + path.Base(guest.Name)
			if guest.Phase != model.Serving {
				name += " (" + string(guest.Phase) + ")"
			} else if guest.Health != "healthy" {
				name += " (" + guest.Health + ")"
			}
			guests = append(guests, name)
		}
		state, tone := string(h.Phase), color("")
		switch {
		case h.Spare:
			if h.Name, state = string(h.Group), "spare"; h.Detail != "" {
				notes = append(notes, h.Detail)
			}
		case h.Maintenance:
			state, tone = "maintenance", yellow
		case h.Phase == model.Serving && h.Health != "healthy":
			state, tone, notes = h.Health, red, append(notes, clip(h.Detail, s.columns-2))
		}
		if h.Cordoned {
			state += ", cordoned"
		}
		if len(h.Also) > 0 {
			notes = append(notes, "also "+strings.Join(h.Also, ", "))
		}
		r := row{cells: plain(h.Name, h.Address, h.Zone, state, strings.Join(guests, ", ")), note: strings.Join(notes, "\n")}
		r.cells[3].color = tone
		rows = append(rows, r)
	}
	s.tableOr("There are no hosts.", []string{"HOST", "ADDRESS", "ZONE", "STATE", "GUESTS"}, rows)
}

func (a *app) maintainCommand() *cobra.Command {
	req := &api.Request{Kind: "maintain"}
	cmd := &cobra.Command{
		Use: "maintain TARGET [-- CMD]", Short: "Stop a host's guests and keep their places, or run a command on each host in turn",
		Example:           "  ebb maintain machines-2\n  ebb maintain machines-2 --done\n  ebb maintain machines -- sh -c 'apt-get -y upgrade && reboot'",
		ValidArgsFunction: a.completeTargets(2, 3),
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); (dash < 0 && len(args) == 1 || dash == 1 && len(args) > 1) && args[0] != "" {
				return nil
			}
			return errors.New("usage: ebb maintain HOST [--done], or ebb maintain GROUP -- CMD [ARG...]")
		},
	}
	cmd.Flags().BoolVar(&req.Done, "done", false, "bring the guests back, and drop a command that is yet to run")
	return a.changing(cmd, req, func(args []string) error {
		req.Target, req.Command = args[0], args[1:]
		return nil
	})
}

package cli

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
)

// maxOffered bounds the instances or volumes that one press of Tab asks for.
const maxOffered = "500"

// peek asks the controller on behalf of a shell: briefly, and without starting one. It returns an
// empty answer for any failure.
func peek[T any](a *app, cmd *cobra.Command, path string, query url.Values) *T {
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	if l, err := a.connect(); err == nil {
		if answer, err := api.Get[T](ctx, l.Client, path, query); err == nil {
			return answer
		}
	}
	return new(T)
}

// completeTargets completes the first argument with names that have between these many parts.
func (a *app) completeTargets(least, most int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		cut := strings.LastIndex(typed, "/")
		query := url.Values{"target": {typed[:max(cut, 0)]}, "match": {typed[cut+1:]}, "limit": {maxOffered}}
		if most < 3 || typed == "" {
			query.Set("limit", "-1")
		}
		names := targetsFor(peek[api.Status](a, cmd, "/v1/status", query), typed, least, most)
		if len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !strings.HasSuffix(name, "/") }) {
			return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// targetsFor offers one part at a time, as a shell does with paths. A name that only leads on to
// what the command takes ends in a slash.
func targetsFor(status *api.Status, typed string, least, most int) (names []string) {
	parts := strings.Count(typed, "/") + 1
	offer := func(path ...string) {
		if len(path) < parts || len(path) > most {
			return
		}
		name := strings.Join(path[len(path)-parts:], "/")
		if len(path) < least {
			name += "/"
		}
		if strings.HasPrefix(name, typed) {
			names = append(names, name)
		}
	}
	for _, stack := range status.Stacks {
		offer(stack.Name)
		for _, g := range stack.Groups {
			offer(stack.Name, g.Name)
			for _, in := range g.Instances {
				offer(stack.Name, g.Name, in.Name)
			}
		}
	}
	// An instance's name begins with its group's, so "kv/" would only keep Tab from reaching "kv-".
	leads := func(name string) bool {
		return slices.ContainsFunc(names, func(other string) bool {
			return strings.HasPrefix(other, strings.TrimSuffix(name, "/")+"-") && !strings.HasSuffix(other, "/")
		})
	}
	offered := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.HasSuffix(name, "/") && leads(name) })
	slices.Sort(offered)
	return slices.Compact(offered)
}

// completeVolumes completes the IDs of volumes that no instance has.
func (a *app) completeVolumes(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		for _, v := range peek[api.Volumes](a, cmd, "/v1/volumes", url.Values{"only": {"loose"}, "limit": {maxOffered}}).Volumes {
			ids = append(ids, cobra.CompletionWithDesc(v.ID, v.Name+" of "+v.Instance))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// completeUnits completes the names of the units of the instance that is the first argument.
func (a *app) completeUnits(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	for _, stack := range peek[api.Status](a, cmd, "/v1/status", url.Values{"target": {first(args)}, "limit": {"1"}}).Stacks {
		for _, in := range stack.Groups[0].Instances {
			for _, unit := range in.Units {
				names = append(names, unit.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

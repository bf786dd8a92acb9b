package scripted

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

const (
	// perMember is added to the time that a host has for its listing.
	perMember = 50 * time.Millisecond
	// gatherFor is how long a periodic look at a host waits for those of other groups, which are due at the same moment.
	gatherFor = 20 * time.Millisecond
)

// question is what one group wants to know of a machine: its members there, and all whose folders have the prefix, if that is set.
type question struct {
	prefix  string
	members map[string]*model.Subject
}

// looks holds the looks that have yet to begin.
type looks struct {
	mu        sync.Mutex
	gathering map[model.Host]*sharedLook
}

type sharedLook struct {
	questions []question
	// done closes once answers and err are set.
	done    chan struct{}
	answers []string
	err     error
}

// look answers a question. With share, one script answers those that come at about the same time.
func (p *Provider) look(ctx context.Context, h *model.Host, asked question, share bool) ([]*reported, error) {
	if !share || h == nil {
		answers, err := p.ask(ctx, h, []question{asked})
		if err != nil {
			return nil, err
		}
		return parseListing(answers[0])
	}
	shared, turn := p.join(context.WithoutCancel(ctx), h, asked)
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("host %s has not answered: %w", h.Name, context.Cause(ctx))
	case <-shared.done:
	}
	switch {
	case shared.err == nil:
		return parseListing(shared.answers[turn])
	case len(shared.questions) > 1 && errors.As(shared.err, new(scriptError)):
		return p.look(ctx, h, asked, false) // it may be another group's fault
	}
	return nil, shared.err
}

// join adds a question to the next look at a host, and returns its place there.
func (p *Provider) join(ctx context.Context, h *model.Host, asked question) (*sharedLook, int) {
	p.looks.mu.Lock()
	defer p.looks.mu.Unlock()
	shared := p.looks.gathering[*h]
	if shared == nil {
		if p.looks.gathering == nil {
			p.looks.gathering = map[model.Host]*sharedLook{}
		}
		shared = &sharedLook{done: make(chan struct{})}
		p.looks.gathering[*h] = shared
		time.AfterFunc(gatherFor, func() {
			defer close(shared.done)
			p.looks.mu.Lock()
			delete(p.looks.gathering, *h)
			p.looks.mu.Unlock()
			shared.err = panics.Catch(func() (err error) { shared.answers, err = p.ask(ctx, h, shared.questions); return err })
		})
	}
	shared.questions = append(shared.questions, asked)
	return shared, len(shared.questions) - 1
}

// ask returns a listing for each question.
func (p *Provider) ask(ctx context.Context, h *model.Host, questions []question) ([]string, error) {
	var notes, lists strings.Builder
	limit := unitdir.AnswerWithin
	for _, q := range questions {
		arguments := q.arguments()
		notes.WriteString("each_folder note_units " + arguments + "\n")
		lists.WriteString("list " + arguments + "\n")
		limit += time.Duration(len(q.members)) * perMember
	}
	if h != nil {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, limit, errors.New("host "+h.Name+" did not finish its listing in time"))
		defer cancel()
	}
	said, err := p.run(ctx, h, notes.String()+"look_ahead\n"+lists.String())
	if err != nil {
		return nil, err
	}
	answers := []string{""}
	for line := range strings.Lines(said) {
		if answers[len(answers)-1] += line; line == "end\n" {
			answers = append(answers, "")
		}
	}
	if len(answers) != len(questions)+1 {
		return nil, errors.New("the listing was cut short")
	}
	return answers, nil
}

// arguments returns those of instance.sh's each_folder.
func (q question) arguments() string {
	words := []string{shell.Quote(q.prefix)}
	for _, id := range slices.Sorted(maps.Keys(q.members)) {
		words = append(words, instanceFolder(q.members[id]))
	}
	return strings.Join(words, " ")
}

package server

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"regexp"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/api/trust"
	"example.com/ebb/internal/spec"
)

// The names of the store's settings.
const (
	tokenSetting      = "token/"
	machineSetting    = "machine/"
	tokensUsedSetting = "tokens-used"
	sharedSetting     = "shared"
	// retiredSetting says that the records belong to a controller outside now, and successorSetting to which.
	retiredSetting   = "retired"
	successorSetting = "heir"
	// handoverSetting names the handover that the records came by.
	handoverSetting = "handover"
)

// storedToken is a token without its secret.
type storedToken struct {
	api.Token
	Hash string `json:"hash"`
}

func (s *server) tokens(ctx context.Context) ([]storedToken, error) {
	values, err := s.store.Settings(ctx, tokenSetting)
	tokens := make([]storedToken, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		err = json.Unmarshal(values[i], &tokens[i])
	}
	return tokens, err
}

func (s *server) listTokens(ctx context.Context) (*api.Tokens, error) {
	c, err := s.credentials(ctx)
	if err != nil {
		return nil, err
	}
	tokens, err := s.tokens(ctx)
	list := &api.Tokens{Tokens: []api.Token{}, Authority: string(c.authority.Certificate())}
	for _, token := range tokens {
		list.Tokens = append(list.Tokens, token.Token)
	}
	return list, err
}

func (s *server) createToken(ctx context.Context, in api.Token) (*api.Token, error) {
	if !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`).MatchString(in.Name) {
		return nil, api.Errorf(api.Invalid, "a token's name is up to 64 letters, digits and _ . @ -")
	}
	switch {
	case in.Stack != "" && !spec.IsStackName(in.Stack):
		return nil, api.Errorf(api.Invalid, "%q cannot be the name of a stack", in.Stack)
	case in.Stack != "" && in.Role == api.Joiner:
		return nil, api.Errorf(api.Invalid, "a controller that joins has all stacks, so its token cannot be limited to one")
	case in.Expired(time.Now()):
		return nil, api.Errorf(api.Invalid, "the token would have expired already")
	}
	c, err := s.credentials(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.store.PutIfAbsent(ctx, tokensUsedSetting, []byte("true")); err != nil {
		return nil, err
	}
	secret := c.authority.NewToken()
	token := api.Token{Name: in.Name, Role: in.Role, Stack: in.Stack, Expires: in.Expires.UTC(), Created: time.Now().UTC().Truncate(time.Second)}
	value, _ := json.Marshal(storedToken{Token: token, Hash: trust.HashToken(secret)}) // plain data
	stands, err := s.store.PutIfAbsent(ctx, tokenSetting+in.Name, value)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(stands, value) {
		return nil, api.Errorf(api.Invalid, "there is a token named %s already; revoke it first", in.Name)
	}
	deed := "made the " + string(in.Role) + " token " + in.Name
	if in.Stack != "" {
		deed += " for stack " + in.Stack
	}
	if !in.Expires.IsZero() {
		deed += ", until " + token.Expires.Format("2006-01-02 15:04:05 UTC")
	}
	audit(ctx, deed)
	token.Secret = secret
	return &token, nil
}

func (s *server) revokeToken(ctx context.Context, name string) error {
	existed, err := s.store.Unset(ctx, tokenSetting+name)
	if err == nil && !existed {
		return api.Errorf(api.NotFound, "there is no token %q; `ebb token list` lists them", name)
	}
	if err == nil {
		audit(ctx, "revoked the token "+name)
	}
	return err
}

// audit adds to the events what somebody has done to the controllers themselves.
func audit(ctx context.Context, deed string) {
	text := askerOf(ctx).Name + " " + deed
	if c := leadershipOf(ctx).controller; c != nil {
		c.Note(ctx, text)
	} else {
		slog.Info(text)
	}
}

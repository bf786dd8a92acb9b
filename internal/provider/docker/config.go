package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/model"
)

// hubServer is the name under which docker login keeps the credentials for Docker Hub.
const hubServer = "https://index.docker.io/v1/"

// userConfig is the docker CLI's config.json.
type userConfig struct {
	Auths          map[string]registry.AuthConfig
	CredHelpers    map[string]string
	CredsStore     string
	CurrentContext string
}

func configDir() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
}

func readConfig(dir string) (userConfig, error) {
	file := filepath.Join(dir, "config.json")
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return userConfig{}, nil
	} else if err != nil {
		return userConfig{}, err
	}
	config, err := parseConfig(data)
	if err != nil {
		return config, fmt.Errorf("cannot read %s: %w", file, err)
	}
	return config, nil
}

func parseConfig(data []byte) (config userConfig, err error) {
	if text := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")); text != "" {
		err = json.Unmarshal([]byte(text), &config)
	}
	return config, err
}

// contextHost returns the daemon that the docker CLI would use without DOCKER_HOST.
func contextHost(dir string) (string, error) {
	config, err := readConfig(dir)
	if err != nil {
		return "", err
	}
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
	if name == "default" {
		return client.DefaultDockerHost, nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	data, err := os.ReadFile(filepath.Join(dir, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte(name))), "meta.json"))
	if err == nil {
		err = json.Unmarshal(data, &meta)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the Docker context %s: %w", name, err)
	}
	return meta.Endpoints.Docker.Host, nil
}

// credentialsFor returns the controller's login to an image's registry, as the Engine API takes it.
func (p *provider) credentialsFor(ctx context.Context, image string) (string, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", fmt.Errorf("cannot pull %s: %w", image, err)
	}
	server := reference.Domain(named)
	if server == "docker.io" {
		server = hubServer
	}
	config, err := readConfig(configDir())
	if err != nil {
		return "", err
	}
	var login registry.AuthConfig
	if helper := cmp.Or(config.CredHelpers[server], config.CredsStore); helper != "" {
		login, err = p.askHelper(ctx, "docker-credential-"+helper, server)
	} else {
		login, err = config.login(server)
	}
	if err != nil || login == (registry.AuthConfig{}) {
		return "", err
	}
	login.ServerAddress = server
	data, err := json.Marshal(login)
	return base64.URLEncoding.EncodeToString(data), err
}

func (c userConfig) login(server string) (registry.AuthConfig, error) {
	for _, key := range slices.Sorted(maps.Keys(c.Auths)) {
		if hostOf(key) != hostOf(server) {
			continue
		}
		login := c.Auths[key]
		if login.Auth == "" {
			return login, nil
		}
		pair, err := base64.StdEncoding.DecodeString(login.Auth)
		user, password, found := strings.Cut(string(pair), ":")
		if err != nil || !found {
			return registry.AuthConfig{}, fmt.Errorf("the stored login for %s is damaged: run docker login again", key)
		}
		login.Username, login.Password, login.Auth = user, password, ""
		return login, nil
	}
	return registry.AuthConfig{}, nil
}

// hostOf strips the scheme and path that older versions of docker login kept.
func hostOf(server string) string {
	if _, rest, found := strings.Cut(server, "://"); found {
		server = rest
	}
	host, _, _ := strings.Cut(server, "/")
	return host
}

func (p *provider) askHelper(ctx context.Context, helper, server string) (registry.AuthConfig, error) {
	out, err := p.env.Runner.Run(ctx, command.Request{Exec: model.Exec{Args: []string{helper, "get"}, Stdin: []byte(server)}})
	if err != nil {
		return registry.AuthConfig{}, err
	}
	if out.Code != 0 {
		// Helpers print their errors on standard output.
		if strings.Contains(string(out.Stdout), "credentials not found") {
			return registry.AuthConfig{}, nil
		}
		out.Stderr = append(out.Stderr, out.Stdout...)
		return registry.AuthConfig{}, command.Failure(helper, out)
	}
	var answer struct{ Username, Secret string }
	switch {
	case json.Unmarshal(out.Stdout, &answer) != nil:
		return registry.AuthConfig{}, fmt.Errorf("%s did not print a login", helper)
	case answer.Username == "<token>":
		return registry.AuthConfig{IdentityToken: answer.Secret}, nil
	}
	return registry.AuthConfig{Username: answer.Username, Password: answer.Secret}, nil
}

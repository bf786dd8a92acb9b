package clients

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// OpenSearch keeps its keys in an index of six shards, with one replica each. Only one goroutine may write.
type OpenSearch struct{ created bool }

type document struct {
	Value string `json:"value"`
}

// Ask sends a request to the first member that answers, and decodes the answer.
func Ask[T any](ctx context.Context, endpoints []string, method, path, body string) (answer T, err error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: 30 * time.Second}}
	for _, endpoint := range endpoints {
		request, _ := http.NewRequestWithContext(ctx, method, "http://"+endpoint+path, bytes.NewBufferString(body)) // the callers' own paths
		request.Header.Set("Content-Type", "application/json")
		var response *http.Response
		if response, err = client.Do(request); err != nil {
			continue
		}
		data, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode >= http.StatusMultipleChoices {
			return answer, errors.Join(err, fmt.Errorf("%s %s: %s: %.300s", method, path, response.Status, data))
		}
		return answer, json.Unmarshal(data, &answer)
	}
	return answer, err
}

func (o *OpenSearch) Write(ctx context.Context, endpoints []string, key, value string) error {
	if !o.created {
		if _, err := Ask[struct{}](ctx, endpoints, http.MethodPut, "/_index_template/kept",
			`{"index_patterns": ["kept"], "template": {"settings": {"number_of_shards": 6, "number_of_replicas": 1}}}`); err != nil {
			return err
		}
		o.created = true
	}
	body, _ := json.Marshal(document{value}) // plain data
	_, err := Ask[struct{}](ctx, endpoints, http.MethodPut, "/kept/_doc/"+url.PathEscape(key), string(body))
	return err
}

func (o *OpenSearch) Read(ctx context.Context, endpoints []string) (map[string]string, error) {
	type page struct {
		Hits struct {
			Hits []struct {
				ID     string   `json:"_id"`
				Source document `json:"_source"`
			} `json:"hits"`
		} `json:"hits"`
	}
	if _, err := Ask[struct{}](ctx, endpoints, http.MethodPost, "/kept/_refresh", ""); err != nil {
		return nil, err
	}
	found, after := map[string]string{}, ""
	for {
		last, _ := json.Marshal(after) // a string
		p, err := Ask[page](ctx, endpoints, http.MethodPost, "/kept/_search?allow_partial_search_results=false", `{"size": 5000, "sort": ["_id"], "search_after": [`+string(last)+`]}`)
		if err != nil || len(p.Hits.Hits) == 0 {
			return found, err
		}
		for _, hit := range p.Hits.Hits {
			found[hit.ID], after = hit.Source.Value, hit.ID
		}
	}
}

func (o *OpenSearch) Members(ctx context.Context, endpoints []string) (members []string, err error) {
	nodes, err := Ask[[]struct {
		HTTP string `json:"http"`
	}](ctx, endpoints, http.MethodGet, "/_cat/nodes?format=json&h=http", "")
	for _, n := range nodes {
		members = append(members, n.HTTP)
	}
	return members, err
}

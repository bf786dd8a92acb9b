package kubernetes

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gorilla/websocket"
	"k8s.io/client-go/rest"

	"example.com/ebb/internal/core/model"
)

func TestAStreamClosedWithoutAStatusIsNotASuccess(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := (&websocket.Upgrader{Subprotocols: []string{"v5.channel.k8s.io"}}).Upgrade(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		if err := conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	c := &cluster{config: &rest.Config{Host: server.URL}}
	_, err := c.exec(t.Context(), "db-1", "main", model.Exec{Args: []string{"drain"}})
	wantError(t, err, "drain did not finish", "close 1000")
}

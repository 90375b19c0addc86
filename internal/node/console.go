package node

import "net/http"

func (n *Node) openConsole() {
	if n.config.Console != nil {
		o := *n.config.Console
		o.Secret, o.Billed = n.config.ClusterSecret, n.config.FlushInterval > 0
		n.console = n.gateway.Console(o)
	}
}

// ServeConsole serves the web console, or says why there is none.
func (n *Node) ServeConsole(w http.ResponseWriter, r *http.Request) {
	switch {
	case n.config.Console == nil:
		http.Error(w, "This node's console is turned off.", http.StatusNotFound)
	case !n.has(RoleGateway):
		http.Error(w, "Only gateways serve the console, and this node is not one.", http.StatusNotFound)
	case !n.serving.Load():
		http.Error(w, "The gateway is starting or stopping.", http.StatusServiceUnavailable)
	default:
		n.console.ServeHTTP(w, r)
	}
}

package gateway

func adminAPIs() []api { return nil }

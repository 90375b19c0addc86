debian kcat kcat

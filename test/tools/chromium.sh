debian chromium chromium fonts-dejavu-core

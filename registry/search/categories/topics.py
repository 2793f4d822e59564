"""Example topics of each category. They supplement the training set, which has too few servers in small categories."""

TOPICS = {
    "agents": "AI agent orchestration; multi-agent coordination; gateway and proxy that aggregates MCP servers; "
    "coding agent; route prompts to LLM models; agent marketplace and discovery; delegate tasks to subagents",
    "art-culture": "museum collections and artworks; books and literature; astrology, tarot and divination; "
    "bible and religious texts; anime and manga; music composition; drawing, pixel art and 3D modelling",
    "browser-automation": "browser automation; control Chrome tabs, click and fill forms; Playwright and Puppeteer; "
    "headless browser screenshots; Selenium web driver",
    "cloud-platforms": "AWS, Azure and Google Cloud resources; Kubernetes clusters; Terraform infrastructure; "
    "deploy and host apps; DNS, CDN and virtual machines; cloud costs",
    "command-line": "run shell commands; terminal sessions and tmux; SSH remote execution; command line tools",
    "commerce": "online shop products and orders; Shopify and WooCommerce store; shopping and price comparison; "
    "Amazon and eBay listings; shipping and parcel delivery; groceries and retail; real estate property listings",
    "communication": "send and read email; Slack, Discord and Teams messages; Telegram and WhatsApp chat; "
    "SMS and phone calls; push notifications; Gmail and Outlook inbox",
    "data": "data pipelines and ETL; data analysis and statistics; charts and visualisation; Jupyter notebooks; "
    "datasets and open data; business intelligence dashboards; data quality and catalogs",
    "databases": "SQL queries and schemas; PostgreSQL and MySQL database; MongoDB and Redis; SQLite and DuckDB; "
    "vector and graph database; data warehouse tables",
    "developer-tools": "code analysis and refactoring; library documentation for developers; run tests and debug; "
    "OpenAPI and API testing; UI components and design systems; CI builds and package dependencies; iOS simulator",
    "devices": "smart home lights and sensors; Home Assistant; IoT and embedded hardware; robots and 3D printers; "
    "serial port and microcontrollers; desktop control of mouse and keyboard; wearables",
    "file-systems": "read and write local files and folders; file storage and sharing; Google Drive and Dropbox; "
    "convert documents and PDF files",
    "finance": "stock market prices; crypto wallets and DeFi; payments and banking; accounting and invoices; "
    "tax; trading and portfolios; currency exchange rates; SEC filings; prediction markets",
    "gaming": "video games; Unity, Unreal and Godot game engine; Minecraft and Steam; chess and board games; "
    "trading card games; tabletop role-playing",
    "knowledge-memory": "persistent memory for AI assistants; knowledge graph; notes and Obsidian vault; "
    "RAG over a knowledge base; remember context across sessions",
    "legal": "laws, statutes and legislation; court cases and case law; contracts and legal documents; "
    "regulations such as GDPR and the EU AI Act; patents and trademarks",
    "location": "maps, geocoding and places; weather forecasts; routes and directions; IP geolocation; "
    "GIS and satellite data; air quality and climate; time zones",
    "marketing": "SEO keywords and backlinks; advertising campaigns, Google Ads and Meta Ads; sales leads and CRM; "
    "email marketing and outreach; brand visibility; web analytics",
    "media": "generate and edit images; video editing and generation; audio and podcasts; text to speech; "
    "speech transcription; movies, TV and music playback",
    "monitoring": "logs, metrics and traces; observability with Grafana and Prometheus; uptime and alerts; "
    "error tracking; incidents and on-call; system performance",
    "productivity": "tasks and to-do lists; calendar and scheduling; project management, Jira and Trello; "
    "Notion and Google Workspace; meetings; jobs, resumes and HR; forms, slides and spreadsheets; time tracking",
    "research": "academic papers and citations; arXiv and PubMed; biology, genes and proteins; "
    "medicine, drugs and clinical trials; chemistry and physics; mathematics; education and courses",
    "search": "web search engine; scrape and crawl web pages; extract content from URLs; news and RSS feeds",
    "security": "vulnerability scanning and CVEs; threat intelligence; secrets and authentication; "
    "prompt injection guardrails; penetration testing; malware and reverse engineering",
    "social-media": "Twitter and X posts; Instagram and TikTok; Reddit; LinkedIn profiles; "
    "schedule social media posts; Bluesky and Mastodon",
    "sports": "football and soccer scores; NBA, NFL and MLB statistics; fitness workouts, running and cycling; "
    "Strava and Garmin; Formula 1 racing; sports betting odds",
    "support": "customer support tickets; help desk, Zendesk and Freshdesk; live chat and customer feedback; "
    "IT service management",
    "translation": "translate text between languages; localisation and i18n; DeepL machine translation; dictionary",
    "travel": "flights and airports; hotel booking; trains and public transport; trip planning and tourism; "
    "visas; car rental; restaurant reservations",
    "version-control": "git commits and branches; GitHub repositories and pull requests; GitLab merge requests; "
    "Bitbucket and Gitea",
}

"""English for the Chinese words that people search with, since most servers describe themselves in English only."""

import re

_ENTRIES = """
天气 weather, 气象 weather, 预报 forecast, 气候 climate, 地图 map, 导航 navigation, 路线 route, 位置 location,
地址 address, 时间 time, 时区 timezone, 日历 calendar, 日程 schedule, 会议 meeting, 提醒 reminder, 任务 task,
待办 todo, 笔记 note, 项目 project, 文档 document, 文件 file, 文件夹 folder, 文件系统 filesystem, 表格 spreadsheet,
幻灯片 slides, 演示文稿 presentation, 图表 chart, 流程图 diagram, 图片 image, 图像 image, 照片 photo, 图标 icon,
截图 screenshot, 视频 video, 音频 audio, 音乐 music, 语音 speech, 字幕 subtitles, 转录 transcribe, 播客 podcast,
电影 movie, 游戏 game, 体育 sports, 足球 football, 篮球 basketball, 新闻 news, 搜索 search, 查询 query, 检索 search,
网页 web page, 网站 website, 浏览器 browser, 爬虫 crawler, 抓取 scrape, 自动化 automation, 翻译 translate,
词典 dictionary, 邮件 email, 邮箱 email, 短信 sms, 消息 message, 聊天 chat, 通知 notification, 电话 phone,
联系人 contact, 社交媒体 social media, 数据库 database, 数据 data, 向量 vector, 缓存 cache, 存储 storage, 备份 backup,
分析 analytics, 统计 statistics, 可视化 visualization, 报告 report, 监控 monitoring, 日志 log, 告警 alert, 错误 error,
代码 code, 仓库 repository, 版本控制 git, 审查 review, 测试 test, 调试 debug, 部署 deploy, 容器 container,
集群 cluster, 终端 terminal, 命令行 command line, 接口 api, 域名 domain, 网络 network, 云服务 cloud, 云平台 cloud,
安全 security, 漏洞 vulnerability, 扫描 scan, 密码 password, 认证 authentication, 隐私 privacy, 合规 compliance,
股票 stock, 股价 stock price, 行情 market quote, 基金 fund, 金融 finance, 财务 financial, 银行 bank, 交易 trading,
汇率 exchange rate, 货币 currency, 加密货币 crypto, 比特币 bitcoin, 以太坊 ethereum, 区块链 blockchain, 钱包 wallet,
支付 payment, 发票 invoice, 会计 accounting, 税务 tax, 保险 insurance, 价格 price, 购物 shopping, 电商 ecommerce,
商品 product, 订单 order, 库存 inventory, 快递 shipping, 物流 logistics, 营销 marketing, 广告 ads, 销售 sales,
客户 customer, 客服 support, 工单 ticket, 招聘 jobs, 简历 resume, 公司 company, 企业 company, 房产 real estate,
旅行 travel, 旅游 travel, 航班 flight, 机票 flight, 酒店 hotel, 火车 train, 公交 transit, 汽车 car, 餐厅 restaurant,
菜谱 recipe, 食谱 recipe, 营养 nutrition, 健康 health, 医疗 medical, 药物 drug, 健身 fitness, 法律 legal,
合同 contract, 专利 patent, 论文 paper, 学术 academic, 研究 research, 百科 wikipedia, 图书 book, 教育 education,
数学 math, 计算器 calculator, 单位 unit, 转换 convert, 知识库 knowledge base, 知识图谱 knowledge graph, 记忆 memory,
智能体 agent, 人工智能 ai, 大模型 llm, 机器学习 machine learning, 工作流 workflow, 智能家居 smart home, 设计 design,
二维码 qr code, 生成 generate, 创建 create, 发送 send, 读取 read, 下载 download, 上传 upload, 编辑 edit,
摘要 summary, 总结 summarize, 识别 recognition, 预订 booking, 微信 wechat, 飞书 feishu, 钉钉 dingtalk, 支付宝 alipay,
小红书 xiaohongshu, 抖音 douyin, 微博 weibo, 知乎 zhihu, 哔哩哔哩 bilibili, 高德 amap, 百度 baidu, 谷歌 google,
微软 microsoft, 苹果 apple, 亚马逊 amazon, 推特 twitter, 中国 china, 台湾 taiwan, 香港 hong kong, 日本 japan
"""
_ENGLISH = {chinese: english for chinese, *english in map(str.split, _ENTRIES.split(","))}
_LONGEST_MATCH = re.compile("|".join(sorted(_ENGLISH, key=len, reverse=True)))


def translate_words(simplified: str) -> list[str]:
    return list(dict.fromkeys(word for chinese in _LONGEST_MATCH.findall(simplified) for word in _ENGLISH[chinese]))
